export const urgentEvents = `
-- The keys of the bundle's urgent events, as JSON, one a line. A relay that does not know the column sends them in turn.
ALTER TABLE pin_stream.outbox_bundles ADD IF NOT EXISTS urgent_keys text;
CREATE INDEX IF NOT EXISTS outbox_urgent ON pin_stream.outbox_bundles (topic, id) WHERE urgent_keys IS NOT NULL;

-- How other programs make an event urgent. Call it straight after pin_stream.publish, in the same transaction.
CREATE OR REPLACE FUNCTION pin_stream.hurry(topic text, key text) RETURNS void LANGUAGE sql AS $$
  UPDATE pin_stream.outbox_bundles SET urgent_keys = concat_ws(chr(10), urgent_keys, to_json($2))
  WHERE topic = $1 AND id = (
    SELECT id FROM pin_stream.outbox_bundles WHERE topic = $1 AND starts_with(lines, to_json($2) || chr(9))
    ORDER BY id DESC LIMIT 1
  )
$$;
`;
