/** Runs engines side by side on one database, and forces the order of their transactions with locks. */
import pg from 'pg';
import { drainWaiting } from '../../topology/replay.ts';
import type { ScratchDatabase } from '../support/database.ts';
import { startEngine, type TestEngine } from '../support/engine.ts';
import { toRecord, type TestEvent } from '../support/events.ts';
import { until } from '../support/until.ts';

const sessions: pg.Client[] = [];
const engines: TestEngine[] = [];
afterEach(async () => {
  await Promise.all(sessions.splice(0).map((session) => session.end()));
  for (const engine of engines.splice(0).toReversed()) await engine.close();
});

const offsets = new WeakMap<TestEvent, number>();
let nextOffset = 0;

/** An event keeps its offset, so giving it again is a redelivery. */
export function recordOf(event: TestEvent) {
  if (!offsets.has(event)) offsets.set(event, nextOffset++);
  return toRecord(event, offsets.get(event)!);
}

export type SteppedEngine = ReturnType<typeof stepped>;

/** An engine that does nothing unasked: it tries waiting events only in `drain`. */
export function stepped(started: TestEngine) {
  const { engine, results } = started;
  const pipelines = engine.config.topologies.flatMap((topology) => topology.pipelines);
  const pipelineOf = (topic: string) => pipelines.find((pipeline) => pipeline.topic === topic)!;
  const history = (event: TestEvent) =>
    results
      .filter(({ record }) => record.offset === offsets.get(event))
      .map(({ outcome, code }) => (code ? `${outcome}:${code}` : outcome));
  return {
    ...started,
    pipelineOf,
    wakeable: (maxEvents = 1000) => pipelines.map((pipeline) => ({ pipeline, maxEvents })),
    /** Every outcome that this engine has reported for the event. */
    history,
    /** Handles events of one topic as one batch, and resolves to their latest outcomes. */
    batch: async (events: TestEvent[], progress?: object) => {
      const items = events.map((event) => ({ record: recordOf(event) }));
      await engine.processor.process(pipelineOf(events[0].topic), items, progress);
      return events.map((event) => history(event).at(-1));
    },
    takeOutbox: () => started.takeOutbox(),
    drain: () => drainWaiting(engine),
  };
}

/** Engines on one new database. They are closed after the test. */
export async function startEngines(count: number, options: Parameters<typeof startEngine>[0] = {}) {
  const started: TestEngine[] = [];
  while (started.length < count) {
    started.push(await startEngine({ db: started[0]?.db, ...options }));
    engines.push(started.at(-1)!);
  }
  return started.map(stepped);
}

/** Another program's open transaction, which has run `statements`. */
export async function begin(db: ScratchDatabase, statements = '') {
  const session = new pg.Client(db.url).on('error', () => {});
  sessions.push(session);
  await session.connect();
  await session.query(`BEGIN; ${statements}`);
  return {
    run: async (sql: string, values?: unknown[]) => (await session.query(sql, values)).rows,
    commit: () => session.query('COMMIT'),
  };
}

/** Waits until this many sessions wait for a lock. */
export function blocked(db: ScratchDatabase, count: number) {
  const waiting = `SELECT FROM pg_stat_activity WHERE datname = current_database() AND cardinality(pg_blocking_pids(pid)) > 0`;
  return until(`${count} blocked sessions`, async () => (await db.rows(waiting)).length >= count, { interval: 10 });
}

/** Waits until no worker is connected, by which time Postgres has their statistics. */
export function disconnected(db: ScratchDatabase) {
  const connected = `SELECT FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'pin-stream'`;
  return until('the sessions to end', async () => (await db.rows(connected)).length === 0);
}

let gates = 0;

/** Until `open`, stops any transaction that makes this `change` ("INSERT ON t"): at its commit, or right there. */
export async function gate(db: ScratchDatabase, change: string, { when = 'true', atCommit = true } = {}) {
  const id = ++gates;
  await db.rows(`
    CREATE FUNCTION gate_${id}() RETURNS trigger LANGUAGE plpgsql AS
      'BEGIN PERFORM pg_advisory_xact_lock_shared(${id}); RETURN NULL; END';
    CREATE CONSTRAINT TRIGGER gate_${id} AFTER ${change} ${atCommit ? 'INITIALLY DEFERRED' : ''}
      FOR EACH ROW WHEN (${when}) EXECUTE FUNCTION gate_${id}()`);
  const keeper = await begin(db, `SELECT pg_advisory_xact_lock(${id})`);
  return { open: keeper.commit };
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
