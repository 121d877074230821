export const topicIdsAndTombstones = `
-- Part of the id of a record that has none but its position.
ALTER TABLE pin_stream.waiting ADD record_topic_id text;
ALTER TABLE pin_stream.dead_letters ADD record_topic_id text;

-- A tombstone is stored like a dead letter, and its line goes on with its key and its headers as an event has them.
CREATE OR REPLACE VIEW pin_stream.outbox AS
SELECT id + position / 1000000.0 AS id, created_at, dead_letter AND NOT tombstone AS dead_letter, topic,
  replace(parts[CASE WHEN tombstone THEN 4 ELSE 1 END], chr(92) || 'u0000', chr(92) || 'ufffd')::json #>> '{}' AS key,
  parts[CASE WHEN tombstone THEN 5 ELSE 2 END] AS headers,
  CASE WHEN dead_letter THEN parts[3]::json #>> '{}' ELSE parts[3] END AS payload
FROM pin_stream.outbox_bundles, string_to_table(lines, chr(10)) WITH ORDINALITY AS event (line, position),
  LATERAL (SELECT string_to_array(line, chr(9)) AS parts, dead_letter AND split_part(line, chr(9), 4) <> '' AS tombstone) AS cut;
`;
