/**
 * A call is a row from the commit that asks for it until its last try has ended. A worker claims it for a while, and
 * renews the claim for as long as it runs. Its end deletes the row and stores its answer as a woken event, in one
 * transaction, so the answer enters once. Only a key's first call can be claimed.
 */
import type { Sql } from '../../core/postgres/database.ts';
import { headOf } from '../heads.ts';
import { inIndexOrder } from '../index-order.ts';
import { RowSet, type RowOf } from '../row-set.ts';
import type { PipelineId } from '../stored-record.ts';
import { CALL_FAILED } from '../waiting/waiting.ts';

const NEW_CALL = {
  id: 'uuid',
  key: 'text',
  name: 'text',
  record_key: 'bytea',
  record_value: 'bytea',
  record_headers: 'text',
} as const;
const RETRY = { id: 'uuid', error: 'text', delay: 'double precision' } as const;

/** One that `isAgain` comes back from its dead letter, and so goes before its key's other calls. */
export type NewCall = RowOf<typeof NEW_CALL> & { readonly isAgain?: true };
export type ClaimedCall = NewCall & { readonly attempts: number; readonly failures: number };

/** A worker's hold on some of a pipeline's calls, for `lease` milliseconds at a time. */
export interface Claimant extends PipelineId {
  readonly worker: string;
  readonly lease: number;
}

const newCalls = new RowSet(NEW_CALL);
const retries = new RowSet(RETRY);

/** A call that is behind another is woken when that one ends. It also looks again after this, as for a discarded letter. */
const LOOK_AGAIN = `interval '5 seconds'`;
const MOST_PASSED_OVER = 500;
const inMs = (span: string) => `now() + ${span} * interval '1 millisecond'`;
/** The concatenations keep the planner on the index of keys. */
const ofKey = (row: string) => `key = ${row}.key AND topology || '' = $1 AND pipeline || '' = $2`;

/** Call it after locking the state's rows: the order of a key's calls is drawn now. */
export async function addCalls(sql: Sql, { topology, pipeline }: PipelineId, calls: readonly NewCall[]): Promise<void> {
  const insert = (own: readonly NewCall[], isAgain: boolean) =>
    newCalls.run(
      sql,
      `INSERT INTO pin_stream.calls (${newCalls.names}, topology, pipeline ${isAgain ? ', arrival' : ''})
       SELECT *, ${newCalls.parameter(1)}, ${newCalls.parameter(2)} ${isAgain ? ', 0' : ''} FROM ${newCalls.given}
       ON CONFLICT (id) DO NOTHING`,
      own,
      topology,
      pipeline,
    );
  await Promise.all([...Map.groupBy(calls, ({ isAgain }) => !!isAgain)].map(([isAgain, own]) => insert(own, isAgain)));
}

/**
 * Claims up to `limit` calls of one name. Those whose claim has run out count only `withAbandoned`. `hasMore` says that
 * it has passed over calls that are behind others, and may find more.
 */
export async function claimCalls(
  sql: Sql,
  { topology, pipeline, worker, lease }: Claimant,
  { name, limit, withAbandoned }: { name: string; limit: number; withAbandoned: boolean },
): Promise<{ claimed: ClaimedCall[]; hasMore: boolean }> {
  const find = (most: number) =>
    inIndexOrder<{ id: string; is_behind: boolean }>(
      sql,
      `SELECT id, EXISTS (SELECT FROM pin_stream.calls WHERE ${ofKey('own')} AND arrival < own.arrival OFFSET 0)
         OR EXISTS (SELECT FROM pin_stream.waiting WHERE ${ofKey('own')} AND code = '${CALL_FAILED}' OFFSET 0) AS is_behind
       FROM pin_stream.calls AS own
       WHERE topology = $1 AND pipeline = $2 AND name = $3 AND (worker IS NULL OR $4)
         AND try_at BETWEEN ${headOf('call', 'topology = $1 AND pipeline = $2 AND name = $3')} AND now()
       ORDER BY try_at, arrival LIMIT $5 FOR UPDATE OF own SKIP LOCKED`,
      [topology, pipeline, name, withAbandoned, most],
    );
  let found = await find(limit);
  if (found.some(({ is_behind }) => is_behind)) found = await find(limit + MOST_PASSED_OVER);
  if (found.length === 0) return { claimed: [], hasMore: false };
  const idsOf = (isBehind: boolean) => found.flatMap(({ id, is_behind }) => (is_behind === isBehind ? id : []));
  const [claimed] = await Promise.all([
    sql.query<ClaimedCall>(
      `UPDATE pin_stream.calls SET worker = $2, try_at = ${inMs('$3')}, attempts = attempts + 1
       WHERE id = ANY($1::uuid[]) RETURNING ${newCalls.names}, attempts, failures`,
      [idsOf(false).slice(0, limit), worker, lease],
    ),
    sql.query(`UPDATE pin_stream.calls SET try_at = now() + ${LOOK_AGAIN} WHERE id = ANY($1::uuid[])`, [idsOf(true)]),
  ]);
  return { claimed, hasMore: claimed.length < limit && found.length > MOST_PASSED_OVER };
}

export async function renewClaims(sql: Sql, { worker, lease }: Claimant, ids: readonly string[]): Promise<void> {
  if (ids.length === 0) return;
  const renew = `UPDATE pin_stream.calls SET try_at = ${inMs('$3')} WHERE id = ANY($1::uuid[]) AND worker = $2`;
  await sql.query(renew, [ids, worker, lease]);
}

/** Gives up the claims on calls that have failed, and are to be made again after their `delay` in milliseconds. */
export async function retryCalls(
  sql: Sql,
  { worker }: Claimant,
  failed: readonly RowOf<typeof RETRY>[],
): Promise<void> {
  await retries.run(
    sql,
    `UPDATE pin_stream.calls SET worker = NULL, failures = failures + 1, error = given.error, try_at = ${inMs('given.delay')}
     FROM ${retries.given} WHERE calls.id = given.id AND calls.id = ANY($1::text[]::uuid[]) AND worker = ${retries.parameter(1)}`,
    failed,
    worker,
  );
}

/**
 * Deletes calls, wakes the next of each one's key, and resolves to the ids of those that were there. A success counts
 * even if the claim has passed to another worker, and a failure does not.
 */
export async function endCalls(
  sql: Sql,
  { topology, pipeline, worker }: Claimant,
  { done, failed }: Record<'done' | 'failed', readonly string[]>,
): Promise<Set<string>> {
  if (done.length === 0 && failed.length === 0) return new Set();
  const ended = await sql.query<{ id: string; key: string }>(
    `DELETE FROM pin_stream.calls WHERE id = ANY($1::uuid[] || $2::uuid[]) AND (id = ANY($1::uuid[]) OR worker = $3) RETURNING id, key`,
    [done, failed, worker],
  );
  await sql.query(
    `UPDATE pin_stream.calls SET try_at = least(try_at, now()) WHERE worker IS NULL AND failures = 0 AND id = ANY(ARRAY(
       SELECT (SELECT id FROM pin_stream.calls WHERE ${ofKey('ended')} ORDER BY arrival LIMIT 1) FROM unnest($3::text[]) AS ended (key)
     ))`,
    [topology, pipeline, ended.map(({ key }) => key)],
  );
  return new Set(ended.map(({ id }) => id));
}
