import { sameGrants } from './grants.ts';

export const positionTables = `
-- A backup from before this step, restored over these tables, leaves them behind with positions that no longer hold.
DROP TABLE IF EXISTS pin_stream.database_id, pin_stream.positions, pin_stream.checkpoints, pin_stream.recoveries;

-- Commits in Kafka name this id. A backup or a standby shares it, and an emptied database gets a new one.
CREATE TABLE pin_stream.database_id (
  only_row   boolean PRIMARY KEY DEFAULT true CHECK (only_row),
  id         uuid NOT NULL DEFAULT gen_random_uuid(),
  created_at timestamptz NOT NULL DEFAULT now()
);
INSERT INTO pin_stream.database_id DEFAULT VALUES;

CREATE TABLE pin_stream.positions (
  consumer_group text NOT NULL,
  topic          text NOT NULL,
  partition      integer NOT NULL,
  next_offset    bigint NOT NULL,
  topic_id       text,
  leader_epoch   integer,
  revision       bigint NOT NULL,  -- rises with every write, also one that moves the offset back
  PRIMARY KEY (consumer_group, topic, partition)
) WITH (fillfactor = 20);

-- Each relay counts here the pages that it sends and that no position accounts for, such as a command's events.
CREATE TABLE pin_stream.checkpoints (
  relay    uuid PRIMARY KEY,
  count    bigint NOT NULL,
  taken_at timestamptz NOT NULL DEFAULT clock_timestamp()
);
ALTER TABLE pin_stream.outbox_bundles ADD IF NOT EXISTS with_positions boolean NOT NULL DEFAULT false;

-- A topology has a row here from when a restore is noticed until it has recovered.
CREATE TABLE pin_stream.recoveries (
  topology   text PRIMARY KEY,
  id         uuid NOT NULL DEFAULT gen_random_uuid(),
  noticed_at timestamptz NOT NULL DEFAULT now(),
  requested  boolean NOT NULL,  -- by an operator, so it goes ahead under onRestore: halt too
  caught_up  boolean NOT NULL DEFAULT false
);
${sameGrants('pin_stream.database_id, pin_stream.positions, pin_stream.checkpoints, pin_stream.recoveries')}
`;
