/**
 * While any session holds an old snapshot, as `pg_dump` does, Postgres keeps deleted rows, and a search for a queue's
 * first row walks them all. So each search begins at the queue's head, its lowest live key, which the SQL functions
 * `pin_stream.*_heads()` give for every queue that has rows.
 *
 * They are exact, and no cursor. Workers note the heads every second, with the snapshot that saw them. A row is either
 * at or after its noted head, or was written by a transaction which that snapshot did not see, and is found by its
 * `written_by`. The note is a row, so a crash or a failover takes it back together with the queues. If it is old, or a
 * restore has brought it or the table, the functions search from the start.
 */
import type { Database } from '../core/postgres/database.ts';

export const HEADS_INTERVAL_MS = 1000;

type Queue = 'outbox' | 'arrival' | 'timer' | 'call' | 'waiting' | 'try' | 'wake' | 'woken';

/** As SQL, the head of the queue that `where` names. Null if it is empty. */
export const headOf = (queue: Queue, where = 'true') =>
  `(SELECT min(head) FROM pin_stream.${queue}_heads() WHERE ${where})`;

/** Does nothing if some worker has done it within the last `unlessWithin` milliseconds. */
export async function noteHeads(database: Database, unlessWithin = HEADS_INTERVAL_MS / 2): Promise<void> {
  await database.atOnce((sql) =>
    sql.query(
      `SELECT pin_stream.note_heads($1 * interval '1 millisecond'), set_config('synchronous_commit', 'off', true)`,
      [unlessWithin],
    ),
  );
}
