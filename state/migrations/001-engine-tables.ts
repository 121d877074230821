export const engineTables = `
-- One row per handled event. The id is a digest of the topology and the dedupe key.
CREATE TABLE pin_stream.inbox (
  id        uuid PRIMARY KEY,
  marked_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX inbox_age ON pin_stream.inbox (marked_at);

CREATE TABLE pin_stream.waiting (
  id               uuid PRIMARY KEY,
  arrival          bigint GENERATED ALWAYS AS IDENTITY,
  topology         text NOT NULL,
  pipeline         text NOT NULL,
  key              text COLLATE "C" NOT NULL,
  version          numeric,
  message_id       text,
  code             text NOT NULL,
  dependency       text COLLATE "C" NOT NULL,
  attempts         integer NOT NULL,
  since            timestamptz NOT NULL DEFAULT now(),
  due_at           timestamptz NOT NULL,  -- the next attempt on the schedule
  try_at           timestamptz NOT NULL,  -- the next try: earlier when woken, later while a worker has claimed it
  record_topic     text NOT NULL,
  record_partition integer NOT NULL,
  record_offset    bigint NOT NULL,
  record_timestamp double precision NOT NULL,
  record_key       bytea,
  record_value     bytea,
  record_headers   text NOT NULL
);
CREATE INDEX waiting_key ON pin_stream.waiting (key);
CREATE INDEX waiting_dependency ON pin_stream.waiting (dependency);
CREATE INDEX waiting_turn ON pin_stream.waiting (topology, pipeline, try_at, arrival);

-- Dependencies that were created, until a worker has woken the events that wait for them.
CREATE TABLE pin_stream.arrivals (
  id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  dependencies text[] NOT NULL
);

CREATE TABLE pin_stream.dead_letters (
  id               uuid PRIMARY KEY,
  fingerprint      uuid NOT NULL,  -- a digest of the record's position and bytes
  topology         text NOT NULL,
  pipeline         text NOT NULL,
  key              text COLLATE "C",
  version          numeric,
  message_id       text,
  code             text NOT NULL,
  reason           text NOT NULL,
  details          jsonb,
  status           text NOT NULL CHECK (status IN ('open', 'resolved', 'superseded', 'discarded')),
  failures         integer NOT NULL DEFAULT 1,
  created_at       timestamptz NOT NULL DEFAULT now(),
  closed_at        timestamptz,
  record_topic     text NOT NULL,
  record_partition integer NOT NULL,
  record_offset    bigint NOT NULL,
  record_timestamp double precision NOT NULL,
  record_key       bytea,
  record_value     bytea,
  record_headers   text NOT NULL
);
CREATE INDEX dead_letters_key ON pin_stream.dead_letters (key);
CREATE INDEX dead_letters_position ON pin_stream.dead_letters (topology, pipeline, record_offset)
  WHERE status IN ('open', 'discarded');
CREATE INDEX dead_letters_age ON pin_stream.dead_letters (closed_at) WHERE status IN ('resolved', 'superseded');

-- One line per event: its key as JSON, its headers as JSON [name, value] pairs and its JSON payload, between tabs.
-- A dead letter is a bundle of its own, with its key, header values and payload in base64.
CREATE TABLE pin_stream.outbox_bundles (
  id          bigint GENERATED ALWAYS AS IDENTITY,
  created_at  timestamptz NOT NULL DEFAULT now(),
  dead_letter boolean NOT NULL DEFAULT false,
  topic       text COLLATE "C" NOT NULL,
  events      integer NOT NULL,
  lines       text NOT NULL,
  PRIMARY KEY (topic, id)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000, vacuum_truncate = false);
-- The default compression costs more than it saves on rows that live for milliseconds.
DO $$ BEGIN
  ALTER TABLE pin_stream.outbox_bundles ALTER lines SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
  ALTER TABLE pin_stream.outbox_bundles ALTER lines SET STORAGE EXTERNAL;
END $$;

-- The unsent events one by one, for reading. Within a topic they leave in the order of id.
CREATE VIEW pin_stream.outbox AS
SELECT id + position / 1000000.0 AS id, created_at, dead_letter, topic,
  replace(split_part(line, chr(9), 1), chr(92) || 'u0000', chr(92) || 'ufffd')::json #>> '{}' AS key,
  split_part(line, chr(9), 2) AS headers,
  CASE WHEN dead_letter THEN split_part(line, chr(9), 3)::json #>> '{}' ELSE split_part(line, chr(9), 3) END AS payload
FROM pin_stream.outbox_bundles, string_to_table(lines, chr(10)) WITH ORDINALITY AS event (line, position);

CREATE TABLE pin_stream.relay_lease (
  only_row   boolean PRIMARY KEY DEFAULT true CHECK (only_row),
  owner      uuid NOT NULL,
  expires_at timestamptz NOT NULL
);

-- How other programs publish. Call it after locking the aggregate's row. It returns the MessageId.
CREATE FUNCTION pin_stream.publish(
  topic text, key text, event_type text, aggregate_type text, payload json,
  created_at timestamptz DEFAULT now(), correlation_id text DEFAULT NULL, traceparent text DEFAULT NULL,
  contract_version integer DEFAULT 1
) RETURNS uuid LANGUAGE plpgsql AS $$
DECLARE
  -- UUID v7: the time in milliseconds, the version, then the variant and random bits of a v4.
  message_id uuid := lpad(to_hex((extract(epoch FROM clock_timestamp()) * 1000)::bigint), 12, '0')
    || '7' || substr(replace(gen_random_uuid()::text, '-', ''), 14);
BEGIN
  IF topic IS NULL OR topic !~ '^[A-Za-z0-9._-]{1,249}$' THEN
    RAISE EXCEPTION 'pin_stream.publish: topic is not a Kafka topic name';
  ELSIF key IS NULL OR event_type IS NULL OR payload IS NULL THEN
    RAISE EXCEPTION 'pin_stream.publish: key, event_type and payload must not be null';
  -- The key counts twice: it is the AggregateId too.
  ELSIF octet_length(concat(key, key, event_type, aggregate_type, payload, correlation_id, traceparent)) > 1000000 THEN
    RAISE EXCEPTION 'pin_stream.publish: an event may have at most 1000000 bytes';
  END IF;
  -- In JSON, a bare tab or line break can only be spacing.
  INSERT INTO pin_stream.outbox_bundles (topic, events, lines)
  SELECT topic, 1, concat_ws(
    chr(9), to_json(key), jsonb_agg(jsonb_build_array(name, value)), translate(payload::text, chr(9) || chr(10), '  ')
  )
  FROM (VALUES
    ('MessageId', message_id::text),
    ('EventType', event_type),
    ('CreatedAt', to_char(coalesce(created_at, now()) AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"')),
    ('ContractVersion', contract_version::text),
    ('AggregateId', key),
    ('AggregateType', aggregate_type),
    ('CorrelationId', coalesce(correlation_id, message_id::text)),
    ('traceparent', traceparent)
  ) AS header (name, value)
  WHERE value IS NOT NULL;
  RETURN message_id;
END $$;

-- How other programs say that a dependency exists now, so that its events need not wait for their next attempt.
CREATE FUNCTION pin_stream.wake(dependency text) RETURNS void LANGUAGE sql AS $$
  INSERT INTO pin_stream.arrivals (dependencies) VALUES (ARRAY[dependency])
$$;
`;
