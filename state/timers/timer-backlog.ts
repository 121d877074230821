import type { Sql } from '../../core/postgres/database.ts';
import { inIndexOrder } from '../index-order.ts';
import type { PipelineId } from '../stored-record.ts';

/** Past this, a count is Postgres's estimate, so that watching a million timers costs no more than watching these. */
const COUNTED = 10_000;
const SHOWN = 100;

export interface TimerPile extends PipelineId {
  readonly count: number;
  readonly estimated: boolean;
  readonly next: Date;
  /** For how many seconds `next` has been due, or 0. */
  readonly overdue: number;
}

export interface TimerSummary extends PipelineId {
  readonly key: string;
  readonly name: string;
  readonly at: Date;
  readonly overdue: number;
}

const OVERDUE = 'greatest(0, extract(epoch FROM now() - due_at))::float8 AS overdue';

/** The pending timers of each pipeline that has any, declared or not. */
export async function countTimers(sql: Sql): Promise<TimerPile[]> {
  const found = await inIndexOrder<Omit<TimerPile, 'estimated'>>(
    sql,
    `SELECT topology, pipeline, due_at AS next, ${OVERDUE}, (
       SELECT count(*)::float8 FROM (
         SELECT FROM pin_stream.timers WHERE topology = head.topology AND pipeline = head.pipeline AND due_at >= head.due_at
         ORDER BY due_at LIMIT ${COUNTED + 1}
       ) AS own
     ) AS count FROM pin_stream.timer_heads() AS head (topology, pipeline, due_at) ORDER BY 1, 2`,
  );
  const piles: TimerPile[] = [];
  for (const pile of found) {
    const estimated = pile.count > COUNTED;
    piles.push({ ...pile, estimated, count: estimated ? Math.max(pile.count, await estimate(sql, pile)) : pile.count });
  }
  return piles;
}

async function estimate(sql: Sql, { topology, pipeline }: PipelineId): Promise<number> {
  const [top] = await sql.query<{ 'QUERY PLAN': string }>(
    'EXPLAIN SELECT FROM pin_stream.timers WHERE topology = $1 AND pipeline = $2',
    [topology, pipeline],
  );
  return Number(/ rows=(\d+)/.exec(top!['QUERY PLAN'])![1]);
}

/** The first of the timers that are pending under `keys`, in the order in which they fire. */
export function timersUnder(sql: Sql, keys: readonly string[]): Promise<TimerSummary[]> {
  return sql.query(
    `WITH own AS MATERIALIZED (SELECT topology, pipeline, key, name, due_at FROM pin_stream.timers WHERE key = ANY($1))
     SELECT topology, pipeline, key, name, due_at AS at, ${OVERDUE} FROM own ORDER BY due_at, name LIMIT ${SHOWN}`,
    [keys],
  );
}
