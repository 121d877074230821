import type { Sql } from '../../core/postgres/database.ts';
import { RaceError } from '../../core/failure.ts';
import { TIMER_POSITION, type StreamRecord } from '../../core/record.ts';
import { headOf } from '../heads.ts';
import { inIndexOrder } from '../index-order.ts';
import { RowSet, type RowOf } from '../row-set.ts';
import { asDigest, unpackHeaders, type PipelineId } from '../stored-record.ts';

const NEW_TIMER = {
  id: 'uuid',
  key: 'text',
  name: 'text',
  due_at: 'timestamptz',
  message_id: 'uuid',
  record_key: 'bytea',
  record_value: 'bytea',
  record_headers: 'text',
} as const;
export type NewTimer = RowOf<typeof NEW_TIMER>;

const newTimers = new RowSet(NEW_TIMER);

/** One scheduling of a timer. Once the timer is moved, its row has the same `id` and another `messageId`. */
export interface Firing {
  readonly id: string;
  readonly key: string;
  readonly messageId: string;
}

export interface DueTimer extends Firing {
  /** Its timestamp is the timer's time. */
  readonly record: StreamRecord;
}

export interface TimerChanges {
  readonly fired: readonly Firing[];
  /** Those that a rule has cancelled or moved. */
  readonly cancelled: readonly string[];
  readonly removed: readonly string[];
  readonly scheduled: readonly NewTimer[];
}

/** The keys whose hash falls on one of the partitions that are `held`, of `count` in all. */
export interface KeyShare {
  readonly held: readonly number[];
  readonly count: number;
}

const ALL_KEYS: KeyShare = { held: [0], count: 1 };

/** The time by which timers are due: the database's, so that all workers agree. */
export async function readClock(sql: Sql): Promise<number> {
  const [row] = await sql.query<{ time: Date }>('SELECT now() AS time');
  return row!.time.getTime();
}

/** The first `limit` timers up to the time `until`, in the order in which they fire. It locks nothing. One that was
 * scheduled after `scheduledBy` is left out, and so are the later ones of its key. */
export async function readDue(
  sql: Sql,
  { topology, pipeline, topic }: PipelineId & { readonly topic: string },
  {
    until,
    limit,
    share = ALL_KEYS,
    scheduledBy,
  }: { until: number; limit: number; share?: KeyShare; scheduledBy?: number },
): Promise<DueTimer[]> {
  const rows = await inIndexOrder<Omit<NewTimer, 'name'>>(
    sql,
    `WITH queue AS MATERIALIZED (SELECT ${headOf('timer', 'topology = $1 AND pipeline = $2')} AS head)
     SELECT ${asDigest('id')}, key, due_at, ${asDigest('message_id')}, record_key, record_value, record_headers
     FROM pin_stream.timers AS own
     WHERE topology = $1 AND pipeline = $2 AND due_at BETWEEN (TABLE queue) AND $3
       AND (hashtext(key) & 2147483647) % $4 = ANY($5::integer[])
       AND ($7::timestamptz IS NULL OR NOT EXISTS (
         SELECT FROM pin_stream.timers WHERE key = own.key AND due_at BETWEEN (TABLE queue) AND own.due_at AND scheduled_at > $7
           AND topology || '' = $1 AND pipeline || '' = $2
       ))
     ORDER BY due_at, key, name LIMIT $6`,
    [
      topology,
      pipeline,
      new Date(until),
      share.count,
      share.held,
      limit,
      scheduledBy === undefined ? null : new Date(scheduledBy),
    ],
  );
  return rows.map((row) => ({
    id: row.id,
    key: row.key,
    messageId: row.message_id,
    record: {
      topic,
      ...TIMER_POSITION,
      timestamp: row.due_at.getTime(),
      key: row.record_key,
      value: row.record_value,
      headers: unpackHeaders(row.record_headers),
    },
  }));
}

/** The message ids under which these timers are scheduled now. */
export function findScheduled(sql: Sql, ids: readonly string[]): Promise<Set<string>> {
  return messageIdsOf(sql, ids, '');
}

/**
 * Comes after the state's own writes in every batch, and locks the timers in one pass, so that a batch that fires a
 * timer and one that cancels it cannot deadlock. Whichever commits first wins.
 */
export async function writeTimers(
  sql: Sql,
  { topology, pipeline }: PipelineId,
  { fired, removed, scheduled }: TimerChanges,
): Promise<void> {
  if (removed.length === 0 && scheduled.length === 0) return;
  const [found] = await Promise.all([
    messageIdsOf(sql, [...removed, ...scheduled.map(({ id }) => id)], 'ORDER BY timers.id FOR UPDATE'),
    removed.length > 0 && sql.query('DELETE FROM pin_stream.timers WHERE id = ANY($1::uuid[])', [removed]),
    newTimers.run(
      sql,
      `INSERT INTO pin_stream.timers (${newTimers.names}, topology, pipeline)
       SELECT *, ${newTimers.parameter(1)}, ${newTimers.parameter(2)} FROM ${newTimers.given}
       ON CONFLICT (id) DO UPDATE SET due_at = excluded.due_at, scheduled_at = now(), message_id = excluded.message_id,
         record_value = excluded.record_value, record_headers = excluded.record_headers`,
      scheduled.toSorted((a, b) => (a.id < b.id ? -1 : 1)),
      topology,
      pipeline,
    ),
  ]);
  if (!fired.every(({ messageId }) => found.has(messageId)))
    throw new RaceError('A timer was fired, moved or cancelled meanwhile');
}

async function messageIdsOf(sql: Sql, ids: readonly string[], locking: string): Promise<Set<string>> {
  if (ids.length === 0) return new Set();
  const rows = await sql.query<{ message_id: string }>(
    `SELECT ${asDigest('message_id')} FROM pin_stream.timers WHERE id = ANY($1::uuid[]) ${locking}`,
    [ids],
  );
  return new Set(rows.map((row) => row.message_id));
}

export async function hasTimers(sql: Sql, topologies: readonly string[]): Promise<boolean> {
  return (await sql.query('SELECT FROM pin_stream.timer_heads() WHERE topology = ANY($1)', [topologies])).length > 0;
}

/** The time of these pipelines' first timer. */
export async function firstTimerTime(sql: Sql, topology: string, pipelines: readonly string[]): Promise<number> {
  const [row] = await sql.query<{ time: Date | null }>(
    `SELECT ${headOf('timer', 'topology = $1 AND pipeline = ANY($2)')} AS time`,
    [topology, pipelines],
  );
  return row?.time?.getTime() ?? Infinity;
}
