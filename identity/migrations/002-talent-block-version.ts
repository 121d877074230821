export const talentBlockVersion = `
ALTER TABLE identity.users
  -- The highest Version at which Talent blocked a user without replica_version following. It is never cleared: once
  -- replica_version reaches it, it means nothing. So a writer that does not know the column cannot make it untrue.
  ADD IF NOT EXISTS talent_block_version bigint,
  -- Set by talent-blocks, until the sync applies a block too. If the sync finds that block stale, this status comes back.
  ADD IF NOT EXISTS status_before_early_block text`;
