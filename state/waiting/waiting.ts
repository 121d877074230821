/**
 * What a key has set aside, as one queue: events that wait for a dependency, the places of dead letters, and the events
 * that are held behind these. It goes by version, and then by arrival. An event without a version takes the rank of the
 * last one before it, and under `order: 'newest'` comes after all others.
 */
import type { Sql } from '../../core/postgres/database.ts';
import { isTimerRecord, type StreamRecord } from '../../core/record.ts';
import { inIndexOrder } from '../index-order.ts';
import { RowSet, type RowOf } from '../row-set.ts';
import {
  asDigest,
  fromRecordRow,
  parseVersion,
  RECORD_COLUMN_NAMES,
  RECORD_COLUMNS,
  type PipelineId,
  type RecordRow,
  type WithVersionAsText,
} from '../stored-record.ts';

/** The code of an event that waits for nothing but its turn. */
export const HELD = 'EARLIER_EVENTS_FIRST';
/** The code of a woken event or a timer that met an outage of its own. Its dependency is the cause. */
export const FAILING = 'TRY_FAILED';
/** The code of an event that a later one has superseded, until a batch reports that. */
export const SUPERSEDED = 'SUPERSEDED';
/** The code of a call's answer until its first try, and that of a call that has run out of tries. */
export const [ANSWERED, CALL_FAILED] = ['CALL_ANSWERED', 'CALL_FAILED'];
/** Whether a stored record says how a call has ended. No snapshot from a topic does, so none supersedes it. */
export const OF_CALL = `(record_partition < 0 AND record_headers LIKE '%["CallName",%')`;
export const isOfCall = (record: StreamRecord) =>
  isTimerRecord(record) && record.headers.some(([name]) => name === 'CallName');

/** A `try_at` before 1970: woken events go before those that are merely due. It rises, so they come after the dead rows. */
export const WOKEN = `least(try_at, now() - interval '365000 days')`;
export const BY_RANK = 'rank NULLS FIRST, arrival';

const NEXT_TRY = {
  id: 'uuid',
  code: 'text',
  /** Empty if there is none. */
  dependency: 'text',
  attempts: 'integer',
  is_letter: 'boolean',
  behind: 'text?',
  timer_id: 'uuid?',
  /** Milliseconds until the next attempt; null keeps the schedule as it is. */
  delay: 'double precision?',
  /** Milliseconds until a try that is no attempt. */
  try_in: 'double precision?',
} as const;
const NEW_EVENT = {
  ...NEXT_TRY,
  key: 'text',
  version: 'numeric?',
  rank: 'numeric?',
  message_id: 'text?',
  event_type: 'text?',
  ...RECORD_COLUMNS,
} as const;
const SUPERSEDING = { key: 'text', rank: 'numeric?', arrival: 'double precision' } as const;
export type NextTry = RowOf<typeof NEXT_TRY>;
export type NewWaitingEvent = RowOf<typeof NEW_EVENT>;
export type Superseding = RowOf<typeof SUPERSEDING>;

const nextTries = new RowSet(NEXT_TRY);
const newEvents = new RowSet(NEW_EVENT);
const supersedings = new RowSet(SUPERSEDING);

const inMs = (span: string) => `now() + given.${span} * interval '1 millisecond'`;

/** A row of the queue, without its record. */
export interface WaitingEvent extends Omit<NextTry, 'delay' | 'try_in'> {
  readonly key: string;
  readonly version: bigint | null;
  readonly rank: bigint | null;
  readonly arrival: number;
  /** Whether a try now is an attempt of the schedule, and not an early one. Null if it has no schedule. */
  readonly due: boolean | null;
  /** Milliseconds since it was set aside. */
  readonly age: number;
  readonly of_call: boolean;
}

/** The waiting events that a batch has locked. */
export interface LockedQueues {
  /** Oldest first. */
  readonly events: readonly WaitingEvent[];
  /** For each queue that is longer than what was asked for, the first event beyond that. It is among `events`. */
  readonly edges: ReadonlyMap<string, WaitingEvent>;
}

export const NO_QUEUES: LockedQueues = { events: [], edges: new Map() };

/**
 * Locks as much of each key's queue as `lengths` says, and those of `ids` that stand further back. It never skips an
 * event: a newer one must not overtake it.
 */
export async function lockWaiting(
  sql: Sql,
  { topology, pipeline }: PipelineId,
  { lengths, ids, byVersion }: { lengths: ReadonlyMap<string, number>; ids: readonly string[]; byVersion: boolean },
): Promise<LockedQueues> {
  // The concatenations keep the planner on the indexes of keys and of ids.
  const isOwn = `topology || '' = $1 AND pipeline || '' = $2`;
  const inOrder = byVersion ? 'ORDER BY version, arrival' : `ORDER BY ${BY_RANK}`;
  const findFronts = () =>
    inIndexOrder<{ id: string; is_edge: boolean }>(
      sql,
      `SELECT ${asDigest('id')}, place > length AS is_edge FROM unnest($3::text[], $4::integer[]) AS wanted (key, length), LATERAL (
         SELECT id, row_number() OVER (${inOrder} ROWS UNBOUNDED PRECEDING) AS place FROM pin_stream.waiting
         WHERE key = wanted.key AND ${isOwn} ${inOrder} LIMIT length + 1
       ) AS front`,
      [topology, pipeline, [...lengths.keys()], [...lengths.values()]],
    );

  for (let fronts = await findFronts(); fronts.length > 0;) {
    const wanted = [...fronts.map(({ id }) => id), ...(fronts.some(({ is_edge }) => is_edge) ? ids : [])];
    const rows = await sql.query<WithVersionAsText<Omit<WaitingEvent, 'rank'>> & { rank: string | null }>(
      `SELECT ${asDigest('id')}, key, version, rank, arrival::float8, code, dependency, attempts, is_letter, behind,
         ${asDigest('timer_id')}, due_at <= now() AS due, extract(epoch FROM now() - since)::float8 * 1000 AS age,
         ${OF_CALL} AS of_call
       FROM pin_stream.waiting WHERE id = ANY($3::uuid[]) AND ${isOwn} ORDER BY waiting.arrival FOR UPDATE`,
      [topology, pipeline, wanted],
    );
    const locked = new Map(
      rows.map((row) => [row.id, { ...parseVersion(row), rank: row.rank === null ? null : BigInt(row.rank) }]),
    );
    // Whoever held these locks may have added or removed rows, which only a new statement sees.
    fronts = await findFronts();
    if (!fronts.every(({ id }) => locked.has(id))) continue;
    const edges = fronts.filter(({ is_edge }) => is_edge).map(({ id }) => locked.get(id)!);
    return { events: [...locked.values()], edges: new Map(edges.map((edge) => [edge.key, edge])) };
  }
  return NO_QUEUES;
}

/** The original records of waiting events or dead letters, by id. */
export async function readRecords(sql: Sql, table: 'waiting' | 'dead_letters', ids: readonly string[]) {
  if (ids.length === 0) return new Map<string, StreamRecord>();
  const rows = await sql.query<RecordRow & { id: string }>(
    `SELECT ${asDigest('id')}, ${RECORD_COLUMN_NAMES} FROM pin_stream.${table} WHERE id = ANY($1::uuid[])`,
    [ids],
  );
  return new Map(rows.map((row) => [row.id, fromRecordRow(row)]));
}

/** They arrive in the order given. */
export async function addWaiting(
  sql: Sql,
  { topology, pipeline }: PipelineId,
  events: readonly NewWaitingEvent[],
): Promise<void> {
  const columns = `id, key, version, message_id, event_type, code, dependency, attempts, is_letter, behind, timer_id, ${RECORD_COLUMN_NAMES}`;
  // The batch may not have read the end of the queue.
  const lastRank = `SELECT rank FROM pin_stream.waiting WHERE key = given.key AND topology || '' = ${newEvents.parameter(1)}
    AND pipeline || '' = ${newEvents.parameter(2)} ORDER BY rank DESC NULLS LAST, arrival DESC LIMIT 1`;
  await newEvents.run(
    sql,
    `INSERT INTO pin_stream.waiting (topology, pipeline, due_at, try_at, rank, ${columns})
     SELECT ${newEvents.parameter(1)}, ${newEvents.parameter(2)}, ${inMs('delay')}, coalesce(${inMs('try_in')}, ${inMs('delay')}),
       CASE WHEN version IS NULL THEN greatest(rank, (${lastRank})) ELSE rank END, ${columns}
     FROM ${newEvents.given} ON CONFLICT DO NOTHING`,
    events,
    topology,
    pipeline,
  );
}

/** The second condition bounds the work when the table was empty at its last vacuum, and the planner thinks it still is. */
export async function rescheduleWaiting(sql: Sql, tries: readonly NextTry[]): Promise<void> {
  const dueAt = `CASE WHEN given.behind IS NULL AND NOT given.is_letter THEN coalesce(${inMs('delay')}, due_at) END`;
  await nextTries.run(
    sql,
    `UPDATE pin_stream.waiting SET code = given.code, dependency = given.dependency, attempts = given.attempts,
       is_letter = given.is_letter, behind = given.behind, timer_id = given.timer_id,
       due_at = ${dueAt}, try_at = coalesce(${inMs('try_in')}, ${dueAt})
     FROM ${nextTries.given} WHERE waiting.id = given.id AND waiting.id = ANY($1::text[]::uuid[])`,
    tries,
  );
}

/** Wakes the events that stand before these places, to be reported as superseded. */
export async function supersedeWaiting(sql: Sql, { topology, pipeline }: PipelineId, later: readonly Superseding[]) {
  await supersedings.run(
    sql,
    `UPDATE pin_stream.waiting SET code = '${SUPERSEDED}', behind = NULL, try_at = ${WOKEN} WHERE id = ANY(ARRAY(
       SELECT id FROM ${supersedings.given}, LATERAL (
         SELECT id FROM pin_stream.waiting WHERE key = given.key AND code <> '${SUPERSEDED}' AND NOT is_letter AND NOT ${OF_CALL}
           AND (rank < given.rank OR arrival < given.arrival AND (rank > given.rank) IS NOT TRUE)
           AND topology || '' = ${supersedings.parameter(1)} AND pipeline || '' = ${supersedings.parameter(2)} OFFSET 0
       ) AS passed
     ))`,
    later,
    topology,
    pipeline,
  );
}

/** Moves the events that are stored under a key as some event spelled it to the key as the state compares it. */
export async function respellKeys(sql: Sql, { topology, pipeline }: PipelineId, keys: ReadonlyMap<string, string>) {
  if (keys.size === 0) return;
  await sql.query(
    `UPDATE pin_stream.waiting SET key = ($4::text[])[array_position($3::text[], key)]
     WHERE key = ANY($3::text[]) AND topology || '' = $1 AND pipeline || '' = $2`,
    [topology, pipeline, [...keys.keys()], [...keys.values()]],
  );
}

export async function removeWaiting(sql: Sql, ids: readonly string[]): Promise<void> {
  if (ids.length > 0) await sql.query('DELETE FROM pin_stream.waiting WHERE id = ANY($1::uuid[])', [ids]);
}

/** Takes events out of their queues, and has those that are held behind them woken. */
export async function dequeue(sql: Sql, by: 'id' | 'timer_id', ids: readonly string[]): Promise<void> {
  if (ids.length === 0) return;
  await sql.query(
    `WITH ended AS (DELETE FROM pin_stream.waiting WHERE ${by} = ANY($1::uuid[]) RETURNING ${asDigest('id')})
     INSERT INTO pin_stream.arrivals (dependencies) SELECT array_agg(id) FROM ended HAVING count(*) > 0`,
    [ids],
  );
}
