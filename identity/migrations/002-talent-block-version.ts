/**
 * The highest `Version` at which Talent blocked a user without `replica_version` following. It is never cleared: once
 * `replica_version` reaches it, it means nothing. So a writer that does not know the column cannot make it untrue.
 */
export const talentBlockVersion = 'ALTER TABLE identity.users ADD IF NOT EXISTS talent_block_version bigint';
