export const eventTypeColumns = `
-- Null in the rows of version 0.1, whose type is read from the record's header.
ALTER TABLE pin_stream.dead_letters ADD IF NOT EXISTS event_type text;
ALTER TABLE pin_stream.waiting ADD IF NOT EXISTS event_type text;
`;
