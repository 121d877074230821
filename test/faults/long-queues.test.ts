/** Many events under one key. Work is counted in rule calls and rows, which a slow machine does not change. */
import { concatMap, tap } from 'rxjs';
import { z } from 'zod';
import { Random } from '../../core/random.ts';
import { apply, decode, dedupe, pipeline, table, topology, versionGuard } from '../../index.ts';
import { discardLetters } from '../../runtime/resubmit.ts';
import { eventBuilder } from '../support/events.ts';
import { disconnected } from '../support/locks.ts';
import { startEngine } from '../support/engine.ts';
import { createDatabase } from '../support/database.ts';
import { afterTest } from '../support/after-test.ts';
import { startEngines, stepped } from '../support/stepped-engine.ts';

const entry = eventBuilder('entries', 'Entry');
const open = (Id, Version = 0) => entry({ Id, Version, Opens: true });
const range = (from, to) => Array.from({ length: to - from + 1 }, (_, index) => from + index);
const entries = (Id, versions, fields = {}) => versions.map((Version) => entry({ Id, Version, ...fields }));
const MAKE_DUE = 'UPDATE pin_stream.waiting SET due_at = now(), try_at = now()';
let calls = 0;
let onCall = () => {};

const counters = table({ name: 'counters', key: 'id', columns: { id: 'text', count: 'integer', version: 'bigint' } });
/** Counts a key's entries. One that is overtaken is stale, and so missing from the count. */
const counting = (order?: 'newest') =>
  topology({
    name: 'counting',
    group: 'counting',
    deadLetterTopic: 'counting.dlq',
    migrations: {
      name: 'counting',
      steps: [
        {
          sql: 'CREATE TABLE counters (id text PRIMARY KEY, count integer NOT NULL CHECK (count >= 0), version bigint NOT NULL)',
        },
      ],
    },
    pipelines: [
      pipeline('entries', { state: counters, order }, (records$) =>
        records$.pipe(
          decode(z.looseObject({ Id: z.string(), Version: z.number() }), {
            key: ({ Id }) => Id,
            version: ({ Version }) => Version,
          }),
          dedupe(),
          tap(() => (calls++, onCall())),
          versionGuard((counter) => counter?.version),
          apply(({ payload: { Id, Version, Opens, Needs, Amount = 1 } }: any, counter) => {
            if (Needs || !(counter || Opens))
              return { waitFor: Needs ?? Id, code: 'NOT_OPEN', reason: 'It is not open.' };
            const state = { id: Id, count: counter ? counter.count + Amount : 0, version: BigInt(Version) };
            return { outcome: 'counted', state, creates: counter ? undefined : Id, supersedes: Opens };
          }),
        ),
      ),
    ],
  });
const optionsFor = (order?: 'newest') => ({
  topologies: [counting(order)],
  config: { topologies: { counting: { waitDelays: ['1h'] } } },
});
const options = optionsFor('newest');

async function inBatches({ batch }, events, size = 500) {
  for (let start = 0; start < events.length; start += size) await batch(events.slice(start, start + size));
}
const countOf = async (db, id) => (await db.rows('SELECT count FROM counters WHERE id = $1', [id]))[0]?.count;

test.each([undefined, 'newest' as const])(
  'G5: with the order %s, storing and reviving the events of one key take linear work',
  async (order) => {
    const events = 3000;
    const db = await createDatabase();
    afterTest(() => db.drop());
    const rowsRead = async () => {
      await disconnected(db);
      const [{ read }] =
        await db.rows(`SELECT sum(seq_tup_read + idx_tup_fetch)::integer AS read FROM pg_stat_user_tables
      WHERE relname IN ('waiting', 'dead_letters')`);
      return read;
    };
    /** In batches of 100, so that reading the whole queue for each would show. */
    async function expectLinear(work) {
      const config = { topologies: { counting: { waitDelays: ['1h'], batch: { maxEvents: 100 } } } };
      const [before, worker] = [await rowsRead(), stepped(await startEngine({ ...optionsFor(order), config, db }))];
      calls = 0;
      await work(worker).finally(() => worker.close());
      expect(calls).toBeGreaterThanOrEqual(events);
      expect(calls / events).toBeLessThan(5);
      expect(((await rowsRead()) - before) / events).toBeLessThan(13);
    }

    await expectLinear((worker) => inBatches(worker, entries('a', range(1, events)), 100));
    await expectLinear(({ drain }) => db.rows(MAKE_DUE).then(drain));
    expect(await db.count(`pin_stream.dead_letters WHERE status = 'open'`)).toBe(order ? events : 1);
    await expectLinear(({ batch, drain }) => batch([open('a')]).then(drain));
    expect(await countOf(db, 'a')).toBe(events);
  },
);

describe.each([undefined, 'newest' as const])('with the order %s', (order) => {
  test.each([
    ['rising', (versions) => versions],
    ['falling', (versions) => versions.toReversed()],
    ['shuffled', (versions) => versions.toSorted((a, b) => Random.hash(1, a) - Random.hash(1, b))],
  ])('G5: a long queue with %s versions drains in order, and no newer event overtakes it', async (_, arrange) => {
    const [reader, waker] = await startEngines(2, optionsFor(order));
    const stored = entries('a', arrange(range(1, 1300)));
    await inBatches(reader, stored);
    expect(await reader.batch([{ ...stored[700] }])).toEqual(['skipped-duplicate']);

    const outcomes = await reader.batch([open('a'), entry({ Id: 'a', Version: 1301 }), open('b')]);
    expect(outcomes).toEqual(['counted', 'waiting:EARLIER_EVENTS_FIRST', 'counted']);
    await Promise.all([waker.drain(), inBatches(reader, entries('a', range(1302, 1400)), 10)]);
    await waker.drain();
    expect(await countOf(reader.db, 'a')).toBe(1400);
    expect(await reader.db.count('pin_stream.waiting')).toBe(0);
  });
});

test('G5: events that still wait do not hold back a newer one, however many they are', async () => {
  const [worker] = await startEngines(1, options);
  await worker.batch([open('a'), ...entries('a', range(1, 200), { Needs: 'something else' })]);
  expect(await worker.batch([entry({ Id: 'a', Version: 201 })])).toEqual(['counted']);
});

test('G6: an event that Postgres refuses, in a long queue, lets nothing overtake the others', async () => {
  const [worker] = await startEngines(1, options);
  const refused = entry({ Id: 'a', Version: 3, Amount: -1e6 });
  await worker.batch([...entries('a', [1, 2]), refused, ...entries('a', range(4, 130))]);
  await worker.db.rows(`INSERT INTO counters VALUES ('a', 0, 0)`);
  await worker.batch([entry({ Id: 'a', Version: 131 })]);
  await worker.drain();
  expect(worker.history(refused).at(-1)).toBe('dead-lettered:DATA_REFUSED');
  expect(await countOf(worker.db, 'a')).toBe(130);
});

test('a snapshot closes all the older dead letters of its key', async () => {
  const [{ batch, db, drain }] = await startEngines(1, options);
  await batch(entries('a', range(1, 120)));
  await db.rows(MAKE_DUE).then(drain);
  await batch([open('a', 121)]);
  expect(await db.count(`pin_stream.dead_letters WHERE status = 'superseded'`)).toBe(120);
});

test('a batch of slow rules lets the event loop turn', async () => {
  const [{ batch }] = await startEngines(1, options);
  const turns = new Set<number>();
  let turn = 0;
  const timer = setInterval(() => turn++, 1);
  onCall = () => {
    turns.add(turn);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 60);
  };
  await batch(range(1, 10).map((id) => open(`${id}`))).finally(() => (onCall = () => clearInterval(timer))());
  expect(turns.size).toBeGreaterThanOrEqual(4);
});

test('G6: a discarded letter adds no query to other batches, and its event stays skipped', async () => {
  const [{ batch, db, drain, engine }] = await startEngines(1, options);
  const [expired, garbled] = [entry({ Id: 'a', Version: 1 }), { ...entry({ Id: 'a' }), value: '{' }];
  const { database } = engine;
  const transaction = database.transaction.bind(database);
  let queries = 0;
  database.transaction = (work) => transaction((sql) => work({ query: (...args) => (queries++, sql.query(...args)) }));
  const queriesOfBatch = async (id) => {
    // A batch asks what the one before it had reason to ask.
    await batch([open(`before ${id}`)]);
    queries = 0;
    await batch([open(id)]);
    return queries;
  };
  await batch([open('first')]);
  const withNone = await queriesOfBatch('b');

  await batch([expired, garbled]);
  await db.rows(MAKE_DUE).then(drain);
  expect(await queriesOfBatch('c')).toBe(withNone + 1);
  expect(await discardLetters(engine, {})).toBe(2);
  expect(await queriesOfBatch('d')).toBe(withNone);
  expect([await batch([{ ...expired }]), await batch([garbled])]).toEqual([
    ['skipped-duplicate'],
    ['skipped-duplicate'],
  ]);
});

test('an asynchronous operator never runs under the locks of a batch, not for stored events either', async () => {
  const inTransaction: number[] = [];
  const look = async (event) => {
    inTransaction.push(
      await db.count(`pg_stat_activity WHERE datname = current_database() AND state = 'idle in transaction'`),
    );
    return event;
  };
  const declared = pipeline('entries', { state: counters, order: 'newest' }, (records$) =>
    records$.pipe(
      decode(z.looseObject({ Version: z.number() }), { version: ({ Version }) => Version }),
      concatMap(look),
      apply(() => ({ waitFor: 'something', code: 'NOT_OPEN', reason: 'It is not open.' })),
    ),
  );
  const [{ batch, db }] = await startEngines(1, { topologies: [{ ...counting(), pipelines: () => [declared] }] });
  for (const event of entries('a', [1, 2])) await batch([event]);
  expect(inTransaction.length).toBeGreaterThan(4);
  expect(new Set(inTransaction)).toEqual(new Set([0]));
});
