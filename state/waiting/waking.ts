/** An arrival names a dependency that exists now, or the id of an event that holds up no others any more. */
import type { Sql } from '../../core/postgres/database.ts';
import type { StreamRecord } from '../../core/record.ts';
import { headOf } from '../heads.ts';
import { inIndexOrder } from '../index-order.ts';
import { asDigest, fromRecordRow, RECORD_COLUMN_NAMES, type PipelineId, type RecordRow } from '../stored-record.ts';
import { textArray } from '../text-array.ts';
import { BY_RANK, FAILING, WOKEN } from './waiting.ts';

/** A claim only spares other workers a wasted try: attempts are counted under the row's lock. */
export const CLAIM_MS = 5000;
const MAX_CLAIMED_BYTES = 8 * 1024 * 1024;
const ARRIVALS_PER_STEP = 50;
/** A busy key may hold any number of events. */
const HELD_PER_STEP = 5000;
const ARRIVALS = `pin_stream.arrivals WHERE id >= ${headOf('arrival')}`;

export async function recordArrivals(sql: Sql, names: readonly string[]): Promise<void> {
  if (names.length === 0) return;
  await sql.query('INSERT INTO pin_stream.arrivals (dependencies) VALUES ($1::text[])', [textArray(names)]);
}

/** Whether there are arrivals to pass on, and which of `pipelines` (by index) have events to try and timers to fire. */
export async function findWork(sql: Sql, pipelines: readonly PipelineId[]) {
  const due = (...queues: string[]) => `ARRAY(
    SELECT number::integer - 1 FROM unnest($1::text[], $2::text[]) WITH ORDINALITY AS own (topology, pipeline, number)
    WHERE (topology, pipeline) IN (
      ${queues.map((queue) => `SELECT topology, pipeline FROM pin_stream.${queue}_heads() WHERE head <= now()`).join(' UNION ALL ')}
    ) ORDER BY number
  )`;
  const [work] = await sql.query<{ arrivals: boolean; waiting: number[]; timers: number[] }>(
    `SELECT ${headOf('arrival')} IS NOT NULL AS arrivals, ${due('wake', 'try')} AS waiting, ${due('timer')} AS timers`,
    [pipelines.map(({ topology }) => topology), pipelines.map(({ pipeline }) => pipeline)],
  );
  return work!;
}

/**
 * Wakes the events that some arrivals concern, and resolves to whether more may be left. It waits for a try that is
 * under way, since that one may have looked too early.
 */
export async function wakeForArrivals(sql: Sql): Promise<boolean> {
  const [step] = await inIndexOrder<{ more: boolean }>(
    sql,
    `WITH taken AS (
       DELETE FROM pin_stream.arrivals
       WHERE id = ANY(ARRAY(SELECT id FROM ${ARRIVALS} ORDER BY id LIMIT ${ARRIVALS_PER_STEP} FOR UPDATE SKIP LOCKED))
       RETURNING dependencies
     ), names AS (
       SELECT unnest(dependencies) AS name FROM taken WHERE ${headOf('waiting')} IS NOT NULL
     ), held AS (
       SELECT name, id FROM names, LATERAL (
         SELECT id FROM pin_stream.waiting WHERE behind = name ORDER BY ${BY_RANK} LIMIT ${HELD_PER_STEP}
       ) AS front
     ), woken AS (
       UPDATE pin_stream.waiting SET try_at = ${WOKEN}, behind = NULL WHERE id = ANY(ARRAY(
         SELECT id FROM pin_stream.waiting WHERE id = ANY(ARRAY(
           SELECT id FROM held UNION SELECT id FROM pin_stream.waiting WHERE dependency = ANY(ARRAY(SELECT name FROM names WHERE name <> ''))
         )) AND NOT is_letter ORDER BY arrival FOR UPDATE
       ))
     ), again AS (
       INSERT INTO pin_stream.arrivals (dependencies)
       SELECT ARRAY[name] FROM held GROUP BY name HAVING count(*) >= ${HELD_PER_STEP} RETURNING 1
     )
     SELECT (SELECT count(*) FROM taken) = ${ARRIVALS_PER_STEP} OR EXISTS (TABLE again) AS more`,
  );
  return step?.more ?? false;
}

/** Gives these events, which the transaction has locked, a try at once. */
export async function wake(sql: Sql, ids: readonly string[]): Promise<void> {
  if (ids.length > 0)
    await sql.query(`UPDATE pin_stream.waiting SET try_at = ${WOKEN} WHERE id = ANY($1::uuid[]) AND NOT is_letter`, [
      ids,
    ]);
}

/** Gives an early try to every event of `topologies` that waits for a dependency or has failed. */
export async function wakeAll(sql: Sql, topologies: readonly string[]): Promise<void> {
  await sql.query(
    `UPDATE pin_stream.waiting SET try_at = ${WOKEN} WHERE id IN (
       SELECT id FROM pin_stream.waiting WHERE topology = ANY($1) AND dependency <> '' AND NOT is_letter FOR UPDATE SKIP LOCKED
     )`,
    [topologies],
  );
}

/** Takes up to `limit` events whose turn has come, each key's in order. */
export async function claimWaiting(
  sql: Sql,
  { topology, pipeline }: PipelineId,
  limit: number,
): Promise<{ id: string; key: string; record: StreamRecord }[]> {
  const ready = (queue: 'wake' | 'try', until: string) => `SELECT * FROM (
    SELECT id, coalesce(octet_length(record_value), 0) AS bytes FROM pin_stream.waiting
    WHERE topology = $1 AND pipeline = $2 AND try_at BETWEEN ${headOf(queue, 'topology = $1 AND pipeline = $2')} AND ${until}
    ORDER BY try_at, ${BY_RANK} LIMIT $3 FOR UPDATE SKIP LOCKED
  ) AS own`;
  const rows = await inIndexOrder<RecordRow & { id: string; key: string }>(
    sql,
    `WITH ready AS (
       ${ready('wake', `'epoch'`)} UNION ALL ${ready('try', 'now()')} LIMIT $3
     ), claimed AS (
       UPDATE pin_stream.waiting SET try_at = now() + interval '${CLAIM_MS} milliseconds' WHERE id = ANY(ARRAY(
         SELECT id FROM (SELECT id, sum(bytes) OVER (ROWS UNBOUNDED PRECEDING) - bytes AS before FROM ready) AS sized
         WHERE before < ${MAX_CLAIMED_BYTES}
       ))
       RETURNING *
     )
     SELECT ${asDigest('id')}, key, ${RECORD_COLUMN_NAMES} FROM claimed ORDER BY ${BY_RANK}`,
    [topology, pipeline, limit],
  );
  return rows.map((row) => ({ id: row.id, key: row.key, record: fromRecordRow(row) }));
}

/** The timestamp of these pipelines' oldest event that is woken or about to be. A timer that fails holds up only its key. */
export async function oldestWoken(sql: Sql, topology: string, pipelines: readonly string[]): Promise<number> {
  const [row] = await sql.query<{ time: number | null }>(
    `WITH names AS (SELECT ARRAY(SELECT unnest(dependencies) FROM ${ARRIVALS}) AS given)
     SELECT least(
       (SELECT min(record_timestamp) FROM pin_stream.waiting WHERE topology = $1 AND try_at IS DISTINCT FROM due_at
          AND record_timestamp >= ${headOf('woken', 'topology = $1')}
          AND pipeline || '' = ANY($2) AND (record_partition >= 0 OR code <> '${FAILING}')),
       (SELECT min(record_timestamp + 0) FROM pin_stream.waiting, names
          WHERE (dependency = ANY(given) OR behind = ANY(given)) AND NOT is_letter AND topology || '' = $1 AND pipeline || '' = ANY($2))
     ) AS time`,
    [topology, pipelines],
  );
  return row?.time ?? Infinity;
}
