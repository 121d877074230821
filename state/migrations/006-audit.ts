import { sameGrants } from './grants.ts';

export const auditTable = `
-- What operators did. A row that never ended is of a command that still runs, or was killed.
CREATE TABLE IF NOT EXISTS pin_stream.audit (
  id         uuid PRIMARY KEY DEFAULT gen_random_uuid(),
  started_at timestamptz NOT NULL DEFAULT now(),
  ended_at   timestamptz,
  operator   text NOT NULL,
  login      text NOT NULL DEFAULT session_user,
  action     text NOT NULL,
  outcome    text
);
${sameGrants('pin_stream.audit')}
`;
