export const leaseOrigin = `
-- Where the row was last written. It differs once the database is restarted, failed over or restored.
ALTER TABLE pin_stream.relay_lease ADD IF NOT EXISTS origin text;

-- So that a backup from before the first turn shows too.
INSERT INTO pin_stream.relay_lease (owner, expires_at, tick, origin)
SELECT gen_random_uuid(), 'epoch', floor(extract(epoch FROM now())) - 1,
  concat_ws('.', extract(epoch FROM pg_postmaster_start_time()), oid, pg_relation_filenode('pin_stream.relay_lease'))
FROM pg_database WHERE datname = current_database()
ON CONFLICT DO NOTHING;
`;
