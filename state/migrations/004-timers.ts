import { sameGrants } from './grants.ts';

export const timerTable = `
-- A backup from before this step, restored over this table, leaves it behind with timers of a state that is gone.
DROP TABLE IF EXISTS pin_stream.timers;

CREATE TABLE pin_stream.timers (
  id             uuid PRIMARY KEY,  -- a digest of the topology, the pipeline, the key and the name
  topology       text NOT NULL,
  pipeline       text NOT NULL,
  key            text COLLATE "C" NOT NULL,
  name           text COLLATE "C" NOT NULL,
  due_at         timestamptz NOT NULL,
  message_id     uuid NOT NULL,  -- of its event, and another one each time that it is scheduled
  record_key     bytea NOT NULL,
  record_value   bytea NOT NULL,
  record_headers text NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.01);
CREATE INDEX timers_turn ON pin_stream.timers (topology, pipeline, due_at, key, name);
CREATE INDEX timers_key ON pin_stream.timers (key);
${sameGrants('pin_stream.timers')}
`;
