import { sameGrants } from './grants.ts';

export const pauseTable = `
-- A topology has a row here from an operator's pause until the resume.
CREATE TABLE IF NOT EXISTS pin_stream.pauses (
  topology text PRIMARY KEY,
  since    timestamptz NOT NULL DEFAULT now(),
  reason   text
);
${sameGrants('pin_stream.pauses')}
`;
