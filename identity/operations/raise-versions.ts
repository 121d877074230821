import type { Sql } from '../../index.ts';

/** For versions that have passed the clock, which then says nothing of what was published. */
const LEAP = 1_000_000_000n;

/**
 * Raises the versions, and the one from which new rows count, above `published` and all else that consumers may have
 * seen. The floor is the time in epoch milliseconds: unlike anything in a backup, it is higher at each restore.
 * Call it in a transaction.
 */
export async function raiseVersions(
  sql: Sql,
  { published = 0n, accessOnly = false } = {},
): Promise<{ floor: bigint; users: number; companies: number }> {
  // No writer may add a row from the old floor meanwhile.
  await lockOutWriters(sql);
  const [found] = await sql.query<{ now: bigint; highest: bigint }>(
    `SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint AS now, greatest(
       $1::bigint, (SELECT max(version) FROM identity.version_floor), (SELECT max(version) FROM identity.companies),
       (SELECT max(greatest(version, access_version)) FROM identity.users)
     ) AS highest`,
    [published],
  );
  const { now, highest } = found!;
  const floor = highest < now ? now : highest + LEAP;
  const [raised] = await sql.query<{ users: number; companies: number }>(
    `WITH users AS (
         UPDATE identity.users SET access_version = $1, version = CASE WHEN $2 THEN version ELSE $1 END RETURNING 1
       ),
       companies AS (UPDATE identity.companies SET version = $1 WHERE NOT $2 RETURNING 1),
       floor AS (
         INSERT INTO identity.version_floor (version) VALUES ($1) ON CONFLICT (only_row) DO UPDATE SET version = $1
       )
     SELECT (SELECT count(*) FROM users)::integer AS users, (SELECT count(*) FROM companies)::integer AS companies`,
    [floor, accessOnly],
  );
  return { floor, ...raised! };
}

/** Until the transaction ends, users and companies can only be read. A weaker lock would deadlock with a row's holder. */
export async function lockOutWriters(sql: Sql): Promise<void> {
  await sql.query('LOCK identity.users, identity.companies IN EXCLUSIVE MODE');
}
