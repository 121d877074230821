/** Forces the order of transactions from outside, with locks that the test holds. */
import { afterTest } from './after-test.ts';
import type { ScratchDatabase } from './database.ts';
import { until } from './until.ts';

const SESSIONS = 'pg_stat_activity WHERE datname = current_database()';

/** The workers' sessions in a test's database, as the tail of a query. */
export const WORKER_SESSIONS = `${SESSIONS} AND application_name = 'pin-stream'`;

/** A batch writes the outbox after its state and inbox, and a deferred trigger runs once the server has been told to commit. */
const MOMENTS = {
  'before the commit': 'TRIGGER gate AFTER INSERT ON pin_stream.outbox_bundles',
  'in the commit': 'CONSTRAINT TRIGGER gate AFTER INSERT ON pin_stream.outbox_bundles INITIALLY DEFERRED FOR EACH ROW',
  'after the send': 'TRIGGER gate AFTER DELETE ON pin_stream.outbox_bundles',
};

/** A connection of the test's own, which ends with the test. */
export async function holdSession(db: ScratchDatabase) {
  const session = await db.pool.connect();
  afterTest(() => session.release(true));
  return session;
}

/** Another program's open transaction, which has run `statements`. */
export async function begin(db: ScratchDatabase, statements = '') {
  const session = await holdSession(db);
  await session.query(`BEGIN; ${statements}`);
  return {
    run: async (sql: string, values?: unknown[]) => (await session.query(sql, values)).rows,
    commit: () => session.query('COMMIT'),
  };
}

/** Waits until this many sessions wait for a lock. */
export function blocked(db: ScratchDatabase, count: number) {
  const waiting = `${SESSIONS} AND cardinality(pg_blocking_pids(pid)) > 0`;
  return until(`${count} blocked sessions`, async () => (await db.count(waiting)) >= count, { interval: 10 });
}

/** Waits until no worker is connected, by which time Postgres has their statistics. */
export function disconnected(db: ScratchDatabase) {
  return until('the sessions to end', async () => (await db.count(WORKER_SESSIONS)) === 0);
}

let gates = 0;

/** Creates `trigger`, which waits for a lock until `open`. Its name, `gate`, gets a number. */
async function gateOn(db: ScratchDatabase, trigger: string) {
  const id = ++gates;
  const keeper = await holdSession(db);
  await keeper.query(`SELECT pg_advisory_lock(${id});
    CREATE FUNCTION gate_${id}() RETURNS trigger LANGUAGE plpgsql
      AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(${id}); RETURN NULL; END';
    CREATE ${trigger.replace('gate', `gate_${id}`)} EXECUTE FUNCTION gate_${id}()`);
  return { open: () => keeper.query(`SELECT pg_advisory_unlock(${id})`) };
}

/** Until `open`, stops any transaction that makes this `change` ("INSERT ON t"): at its commit, or right there. */
export function gate(db: ScratchDatabase, change: string, { when = 'true', atCommit = true } = {}) {
  const timing = atCommit ? 'INITIALLY DEFERRED' : '';
  return gateOn(db, `CONSTRAINT TRIGGER gate AFTER ${change} ${timing} FOR EACH ROW WHEN (${when})`);
}

/** Until `open`, stops every worker's transaction at one moment of an outgoing event's way. */
export async function closeGate(db: ScratchDatabase, moment: keyof typeof MOMENTS) {
  const { open } = await gateOn(db, MOMENTS[moment]);
  const held = () => db.count(`${WORKER_SESSIONS} AND wait_event = 'advisory'`);
  return {
    /** How many transactions stand at the gate. */
    held,
    reached: (count = 1) => until(`${count} transactions to stop ${moment}`, async () => (await held()) >= count),
    open,
  };
}

/** Stops `first` just before it commits `change`, starts `second`, and lets go once that waits for the first's locks. */
export async function collide<A, B>(
  db: ScratchDatabase,
  change: string,
  first: () => Promise<A>,
  second: () => Promise<B>,
): Promise<[A, B]> {
  const { open } = await gate(db, change);
  const leading = first();
  await blocked(db, 1);
  const following = second();
  await blocked(db, 2);
  await open();
  return Promise.all([leading, following]);
}
