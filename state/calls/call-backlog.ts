import type { Sql } from '../../core/postgres/database.ts';
import { pile, type Pile } from '../backlog.ts';
import type { PipelineId } from '../stored-record.ts';

export interface CallPile extends Pile, PipelineId {
  readonly name: string;
  /** How many of them have failed a try, and what one of those failed with. */
  readonly failing: number;
  readonly error: string | null;
}

export interface CallSummary extends PipelineId {
  readonly key: string;
  readonly name: string;
  readonly idempotencyKey: string;
  readonly attempts: number;
  readonly error: string | null;
  /** Null while a worker makes it. */
  readonly nextAttempt: Date | null;
}

/** The pending calls of each name, declared or not. */
export function countCalls(sql: Sql): Promise<CallPile[]> {
  return sql.query(
    `SELECT topology, pipeline, name, own.* FROM pin_stream.call_heads() AS queue, LATERAL (
       SELECT ${pile('since')}, count(error)::float8 AS failing, max(error) AS error FROM pin_stream.calls
       WHERE (topology, pipeline, name) = (queue.topology, queue.pipeline, queue.name) AND try_at >= head
     ) AS own ORDER BY 1, 2, 3`,
  );
}

/** The first calls that are pending under `keys`, in their order. */
export function callsUnder(sql: Sql, keys: readonly string[]): Promise<CallSummary[]> {
  return sql.query(
    `SELECT topology, pipeline, key, name, id AS "idempotencyKey", attempts, error,
       CASE WHEN worker IS NULL OR try_at <= now() THEN try_at END AS "nextAttempt"
     FROM pin_stream.calls WHERE key = ANY($1) ORDER BY arrival LIMIT 100`,
    [keys],
  );
}
