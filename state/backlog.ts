import type { Sql } from '../core/postgres/database.ts';
import { parseVersion, type WithVersionAsText } from './stored-record.ts';

/** Ages are in seconds, by the database's clock. */
export interface Pile {
  readonly count: number;
  readonly oldestAge: number;
}

export interface CodePile extends Pile {
  readonly topology: string;
  readonly code: string;
}

export interface DependencyPile extends CodePile {
  readonly dependency: string;
}

export interface OutboxPile extends Pile {
  readonly topic: string;
}

export const pile = (time: string, count = 'count(*)') =>
  `${count}::float8 AS count, greatest(0, extract(epoch FROM now() - min(${time})))::float8 AS "oldestAge"`;

/** The live rows of these tables, read from their heads on. */
export const ALL_WAITING = `(SELECT own.* FROM pin_stream.waiting_heads() AS queue, LATERAL (
  SELECT * FROM pin_stream.waiting WHERE (topology, pipeline) = (queue.topology, queue.pipeline)
    AND arrival > 0 AND arrival >= head OFFSET 0
) AS own) AS waiting`;
export const ALL_BUNDLES = `(SELECT own.* FROM pin_stream.outbox_heads() AS queue, LATERAL (
  SELECT * FROM pin_stream.outbox_bundles WHERE topic = queue.topic AND id >= head OFFSET 0
) AS own) AS bundles`;

export function countWaiting(sql: Sql): Promise<CodePile[]> {
  return sql.query(
    `SELECT topology, code, ${pile('since')} FROM ${ALL_WAITING} WHERE NOT is_letter GROUP BY 1, 2 ORDER BY 1, 2`,
  );
}

/** What most events wait for. A dependency is a topology's own text: mask it before it is shown. */
export function topDependencies(sql: Sql, limit = 10): Promise<DependencyPile[]> {
  return sql.query(
    `SELECT topology, code, dependency, ${pile('since')} FROM ${ALL_WAITING}
     WHERE NOT is_letter AND dependency <> '' GROUP BY 1, 2, 3 ORDER BY count DESC, 1, 2, 3 LIMIT $1`,
    [limit],
  );
}

export function countOpenLetters(sql: Sql): Promise<CodePile[]> {
  return sql.query(
    `SELECT topology, code, ${pile('created_at')} FROM pin_stream.dead_letters
     WHERE status = 'open' GROUP BY 1, 2 ORDER BY 1, 2`,
  );
}

/** Unsent events by topic: all of them, or those that have one of `keys`. */
export function countOutbox(sql: Sql, keys?: readonly string[]): Promise<OutboxPile[]> {
  return keys
    ? sql.query(
        `SELECT topic, ${pile('created_at')} FROM pin_stream.outbox WHERE key = ANY($1) GROUP BY 1 ORDER BY 1`,
        [keys],
      )
    : sql.query(`SELECT topic, ${pile('created_at', 'sum(events)')} FROM ${ALL_BUNDLES} GROUP BY 1 ORDER BY 1`);
}

/** Whether some worker has the turn at the relay now. */
export async function isRelayed(sql: Sql): Promise<boolean> {
  return (await sql.query('SELECT FROM pin_stream.relay_lease WHERE expires_at > now()')).length > 0;
}

export interface WaitingSummary {
  readonly key: string;
  readonly topology: string;
  readonly version: bigint | null;
  readonly code: string;
  readonly dependency: string;
  readonly attempts: number;
  readonly since: Date;
  /** Null while it is held. */
  readonly nextAttempt: Date | null;
}

/** The first events that wait under `keys`, in version order. */
export async function waitingUnder(sql: Sql, keys: readonly string[]): Promise<WaitingSummary[]> {
  const rows = await sql.query<WithVersionAsText<WaitingSummary>>(
    `SELECT key, topology, version, code, dependency, attempts, since,
       coalesce(due_at, CASE WHEN try_at <= 'epoch' THEN now() ELSE try_at END) AS "nextAttempt"
     FROM pin_stream.waiting WHERE key = ANY($1) AND NOT is_letter ORDER BY version, arrival LIMIT 100`,
    [keys],
  );
  return rows.map(parseVersion);
}
