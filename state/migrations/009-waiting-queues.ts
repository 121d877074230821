export const waitingQueues = `
-- A batch reads only the front of a key's waiting events.
CREATE INDEX IF NOT EXISTS waiting_queue ON pin_stream.waiting (key, version, arrival);
DROP INDEX IF EXISTS pin_stream.waiting_key;
`;
