/** Whatever a batch assumes, its result is that of a careful batch for each event. */
import { jest } from '@jest/globals';
import { z } from 'zod';
import { Doubt } from '../../core/doubt.ts';
import { OutageError } from '../../core/failure.ts';
import { apply, decode, dedupe, fanOut, pipeline, Random, table, topology, versionGuard } from '../../index.ts';
import { inboxId } from '../../state/inbox/inbox.ts';
import { afterTest } from '../support/after-test.ts';
import { createDatabase, type ScratchDatabase } from '../support/database.ts';
import { eventBuilder, type TestEvent } from '../support/events.ts';
import { begin, blocked } from '../support/locks.ts';
import { startEngines } from '../support/stepped-engine.ts';
import { watchBatches } from '../support/transactions.ts';
import { until } from '../support/until.ts';

const SCHEMA = `DROP TABLE IF EXISTS accounts; DROP TYPE IF EXISTS tier; CREATE TYPE tier AS ENUM ('plain');
  CREATE TABLE accounts (id text PRIMARY KEY, total integer CHECK (total < 1000), version integer, tier tier)`;
const declareAccounts = () =>
  table({
    name: 'accounts',
    key: 'id',
    columns: { id: 'text', total: 'integer', version: 'integer?', tier: { enum: 'tier?' } },
  });

function rule({ Id, Kind, Amount, Version }, stored) {
  const { total = 0, version = null, tier = 'plain' } = stored ?? {};
  const to = (next: number) => {
    const state = { id: Id, total: next, version: Version ?? version, tier };
    return { outcome: stored ? 'updated' : 'created', state, events: [state], creates: stored ? undefined : Id };
  };
  if (Kind === 'look') return { outcome: stored ? `saw ${total} ${tier}` : 'saw nothing' };
  if (Kind === 'close') return stored ? { outcome: 'closed', state: null, events: [{ id: Id }] } : { outcome: 'no-op' };
  if (Kind === 'take')
    return stored && total >= Amount ? to(total - Amount) : { reject: 'TOO_LITTLE', reason: 'Too little.' };
  if (Kind === 'top up' && !stored) return { waitFor: Id, code: 'NO_ACCOUNT', reason: 'No account.' };
  if (Kind === 'audit' && total < Amount) throw new OutageError('The books do not add up');
  return to(Kind === 'set' ? Amount : total + Amount);
}

const Order = z.object({ Id: z.string(), Kind: z.string(), Amount: z.number(), Version: z.number().nullable() });
const bankOn = (state) =>
  topology({
    name: 'bank',
    group: 'bank',
    deadLetterTopic: 'dlq',
    pipelines: [
      pipeline('in', { state }, (records$: any) =>
        records$.pipe(
          decode(Order, { version: ({ Version }) => Version }),
          dedupe(),
          versionGuard((stored: any) => stored?.version),
          apply(({ payload }: any, stored) => rule(payload, stored) as never),
          fanOut(['out'], (payload: any) => [{ topic: 'out', key: payload.id, type: 'Changed', payload }]),
        ),
      ),
    ],
  });
const ordered = eventBuilder('in', 'Ordered');
const order = (Kind: string, Id: string, Amount = 1, Version: number | null = null) =>
  ordered({ Id, Kind, Amount, Version });

let db: ScratchDatabase;
beforeAll(async () => void (db = await createDatabase()));
afterAll(() => db.drop());

/** A new engine on empty tables. */
async function start(state: object = declareAccounts()) {
  await db.rows(SCHEMA);
  const config = { topologies: { bank: { waitDelays: ['1h'] } } };
  const [engine] = await startEngines(1, { db, config, topologies: [bankOn(state)] });
  await db.rows(
    ['inbox', 'waiting', 'dead_letters', 'outbox_bundles'].map((name) => `DELETE FROM pin_stream.${name}`).join(';'),
  );
  return engine;
}

/** Decides in the place of the pipeline's doubts what a batch assumes. */
function dare(allows = () => true) {
  const spy = jest.spyOn(Doubt.prototype, 'allows').mockImplementation(allows);
  afterTest(() => spy.mockRestore());
}

/** An engine that assumes all it can, and remembers that `a` has 1 and `b` has 2. `run` also says how it went. */
async function startBold(state?: object) {
  dare();
  const [engine, batches] = [await start(state), watchBatches()];
  const first = [order('add', 'a', 1), order('set', 'b', 2, 5)];
  await engine.batch(first);
  async function run(...events: TestEvent[]) {
    batches();
    const outcomes = await engine.batch(events);
    return { outcomes, ways: batches().map(({ label }) => label) };
  }
  return { engine, batches, first, run };
}

const totals = async () => Object.fromEntries((await db.rows('TABLE accounts')).map(({ id, total }) => [id, total]));
const AGAIN = ['remembering failed', 'careful'];

describe('G3, G7: any history', () => {
  const often = (weights: Record<string, number>) =>
    Object.entries(weights).flatMap(([name, weight]) => Array<string>(weight).fill(name));
  const KINDS = often({ add: 12, set: 8, look: 6, close: 3, take: 1, repeat: 3, 'top up': 1, open: 1, overdo: 1 });
  const WRITES = often({ none: 8, update: 1, delete: 1, insert: 3, 'update during': 1, 'delete during': 1 });
  const OTHERS = {
    update: (id) => `UPDATE accounts SET total = total + 10 WHERE id = '${id}'`,
    delete: (id) => `DELETE FROM accounts WHERE id = '${id}'`,
    insert: (id) => `INSERT INTO accounts VALUES ('${id}', 50, 3) ON CONFLICT DO NOTHING`,
  };

  /** The keys move on, since one with a dead letter stays careful. Only those that nothing else befalls have to wait. */
  function historyOf(random: Random) {
    const all: TestEvent[] = [];
    return Array.from({ length: 90 }, (_, index) => {
      const keyOf = (who: number) => `k${(index >> 1) + who}`;
      const events = Array.from({ length: 2 + random.below(5) }, () => {
        const [kind, who, amount] = [random.pick(KINDS), random.below(4), random.below(10)];
        if (kind === 'repeat' && all.length > 0) all.push({ ...all.at(-1 - (amount % all.length))! });
        else if (kind === 'top up' || kind === 'open') all.push(order(kind, `w${index >> 3}`, amount));
        else if (kind === 'overdo') all.push(order('add', keyOf(0), 1000));
        else all.push(order(kind, keyOf(who), amount, kind === 'set' ? amount : null));
        return all.at(-1)!;
      });
      const [verb, during] = random.pick(WRITES).split(' ');
      return {
        events,
        write: OTHERS[verb]?.(keyOf(verb === 'insert' ? 3 : random.below(4))),
        isDuring: during !== undefined,
      };
    });
  }

  async function resultOf(engine, events: TestEvent[]) {
    const sent = (await engine.takeOutbox()).map(({ topic, key, body }) => ({ to: `${topic} ${key}`, body }));
    return {
      outcomes: events.map((event) => `${String(event.value)} ${engine.history(event).at(-1)}`),
      rows: await db.rows('SELECT * FROM accounts ORDER BY id'),
      marks: await db.rows('SELECT id FROM pin_stream.inbox ORDER BY id'),
      waiting: await db.rows('SELECT id, code FROM pin_stream.waiting ORDER BY id'),
      letters: await db.rows('SELECT id, code, status FROM pin_stream.dead_letters ORDER BY id'),
      sent: Object.groupBy(sent, ({ to }) => to),
    };
  }

  test('ends as with a careful batch for each event, whatever another program writes between and during batches', async () => {
    const random = new Random(1);
    const history = historyOf(random);
    const all = history.flatMap(({ events }) => events);
    const batches = watchBatches();
    const wakes = ({ key }: TestEvent) => key!.startsWith('w');

    // A copy is no `table`, and does not say that it may be optimistic.
    const careful = await start({ ...declareAccounts() });
    for (const { events, write } of history) {
      if (write) await db.rows(write);
      for (const event of events) {
        await careful.batch([event]);
        if (wakes(event)) await careful.drain();
      }
    }
    const expected = await resultOf(careful, all);
    expect(batches().filter((batch) => batch.way !== 'careful' && batch.has(' AS stored'))).toEqual([]);

    dare(() => random.below(4) > 0);
    const bold = await start();
    for (const { events, write, isDuring } of history) {
      if (write && !isDuring) await db.rows(write);
      const other = isDuring && (await begin(db, write));
      let isDone = false;
      const done = bold.batch(events).finally(() => (isDone = true));
      if (other) {
        const waits = () =>
          db.count(`pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`);
        await until('the batch to end or to wait', async () => isDone || (await waits()) > 0, { interval: 5 });
        await other.commit();
      }
      await done;
      if (events.some(wakes)) await bold.drain();
    }
    expect(await resultOf(bold, all)).toEqual(expected);

    const ways = Object.groupBy(batches(), ({ label }) => label);
    const rare = ['remembering', 'remembering failed', 'optimistic', 'optimistic failed'].filter(
      (way) => (ways[way]?.length ?? 0) < 3,
    );
    expect(rare).toEqual([]);
    for (const outcome of ['duplicate', 'stale', 'TOO_LITTLE', 'DATA_REFUSED', 'waiting', 'closed'])
      expect(expected.outcomes.join()).toContain(outcome);
  });
});

describe('G7: a remembered row', () => {
  test('that another program has changed, deleted or inserted is read again, also if a rule only looks at it', async () => {
    const { run } = await startBold();
    expect(await run(order('add', 'a'), order('look', 'b'), order('look', 'c'), order('add', 'd'))).toEqual({
      outcomes: ['updated', 'saw 2 plain', 'saw nothing', 'created'],
      ways: ['remembering'],
    });
    for (const [write, event, outcome] of [
      [`UPDATE accounts SET total = 10 WHERE id = 'a'`, order('add', 'a'), 'updated'],
      [`UPDATE accounts SET total = 20 WHERE id = 'b'`, order('look', 'b'), 'saw 20 plain'],
      [`DELETE FROM accounts WHERE id = 'b'`, order('add', 'b', 7), 'created'],
      [`DELETE FROM accounts WHERE id = 'd'`, order('close', 'd'), 'no-op'],
      [`INSERT INTO accounts VALUES ('c', 30, NULL, 'plain')`, order('look', 'c'), 'saw 30 plain'],
      [`INSERT INTO accounts VALUES ('e', 40)`, order('add', 'e'), 'updated'],
      [`INSERT INTO accounts VALUES ('f', 50)`, order('take', 'f'), 'updated'],
    ] as const) {
      await db.rows(write);
      expect([write, await run(event)]).toEqual([write, { outcomes: [outcome], ways: AGAIN }]);
      expect((await run(order('look', event.key!))).ways).toEqual(['remembering']);
    }
    await db.rows(`UPDATE accounts SET total = 0 WHERE id = 'c'`);
    expect((await run(order('close', 'c'))).ways).toEqual(AGAIN);
    expect(await totals()).toEqual({ a: 11, b: 7, e: 41, f: 49 });
  });

  test('is not mistaken for another that has come to lie in its place', async () => {
    const { run } = await startBold();
    await db.rows(`DELETE FROM accounts WHERE id = 'a'`);
    // The row of b, which the same transaction wrote, moves up.
    await db.rows('VACUUM FULL accounts');
    expect(await run(order('add', 'a', 7))).toEqual({ outcomes: ['created'], ways: AGAIN });
    const [{ ctid }] = await db.rows(`DELETE FROM accounts WHERE id = 'a' RETURNING ctid`);
    await until('a new row to take its place', async () => {
      await db.rows('VACUUM (INDEX_CLEANUP on) accounts');
      await db.rows('INSERT INTO accounts SELECT gen_random_uuid(), 3 FROM generate_series(1, 5)');
      return (await db.count(`accounts WHERE ctid = '${ctid}'`)) > 0;
    });
    expect(await run(order('add', 'a', 8))).toEqual({ outcomes: ['created'], ways: AGAIN });
    expect(await totals()).toMatchObject({ a: 8, b: 2 });
  });

  test('counts only while the table is defined as it was', async () => {
    const { run } = await startBold();
    await db.rows(`ALTER TYPE tier RENAME VALUE 'plain' TO 'basic'`);
    expect(await run(order('look', 'a'))).toEqual({ outcomes: ['saw 1 basic'], ways: AGAIN });
    await db.rows('ALTER TABLE accounts ADD CHECK (total <> 2) NOT VALID');
    expect((await run(order('add', 'a'), order('set', 'a', 3))).outcomes[0]).toBe('dead-lettered:DATA_REFUSED');
  });

  test('is forgotten in an outage, after which its version may name another row', async () => {
    const { run, batches, engine } = await startBold();
    await db.rows('ALTER TABLE pin_stream.inbox RENAME TO away');
    await expect(run(order('add', 'a'))).rejects.toThrow('inbox');
    await db.rows('ALTER TABLE pin_stream.away RENAME TO inbox');
    batches();
    expect(await engine.batch([order('add', 'b')])).toEqual(['updated']);
    expect(batches().filter((batch) => batch.has('stored.ctid = '))).toEqual([]);
  });

  test('that was outdated is no reason to pause', async () => {
    const { run } = await startBold();
    await db.rows(`UPDATE accounts SET total = 10 WHERE id = 'a'`);
    expect(await run(order('audit', 'a', 10))).toEqual({ outcomes: ['updated'], ways: AGAIN });
  });

  test('that is locked makes the batch let go of the others, so that their next writer meets no deadlock', async () => {
    const { engine } = await startBold();
    const other = await begin(db, `SET LOCAL lock_timeout = '900ms'; UPDATE accounts SET total = 10 WHERE id = 'a'`);
    const done = engine.batch([order('add', 'b'), order('add', 'a')]);
    await blocked(db, 1);
    await other.run(`UPDATE accounts SET total = 20 WHERE id = 'b'`);
    await other.commit();
    await done;
    expect(await totals()).toEqual({ a: 11, b: 21 });
  });

  test('is not taken for missing where a cascade could delete it before it is looked for', async () => {
    const { run } = await startBold();
    await db.rows('ALTER TABLE accounts ADD parent text REFERENCES accounts ON DELETE CASCADE');
    await run(order('look', 'a'));
    await db.rows(`INSERT INTO accounts VALUES ('c', 3, NULL, 'plain', 'a')`);
    expect((await run(order('look', 'c'), order('close', 'a'))).outcomes).toEqual(['saw 3 plain', 'closed']);
  });
});

describe('an optimistic batch', () => {
  test('G2: tells a duplicate from a stale event, and runs again only if the duplicate would have had an effect', async () => {
    const { run, first } = await startBold();
    expect(await run({ ...first[1] }, order('set', 'b', 9, 4), order('look', 'b'), order('look', 'a'))).toEqual({
      outcomes: ['skipped-duplicate', 'skipped-stale', 'saw 2 plain', 'saw 1 plain'],
      ways: ['remembering'],
    });
    const [take, topUp] = [order('take', 'b', 2), order('top up', 'a')];
    await run(take, topUp);
    // The first would be applied, the second rejected, and the third would wait.
    for (const event of [first[0], take, topUp]) {
      await run(order(event === topUp ? 'close' : 'look', 'a'));
      expect(await run({ ...event })).toMatchObject({ outcomes: ['skipped-duplicate'], ways: { length: 2 } });
    }
    expect(await totals()).toEqual({ b: 0 });
  });

  test('G6: does not reject an event for a missing row, if another worker has just applied it and deleted that row', async () => {
    const [{ run }, event] = [await startBold(), order('take', 'c')];
    const id = inboxId('bank', event.headers.MessageId as string);
    const other = await begin(db, `LOCK accounts; INSERT INTO pin_stream.inbox (id) VALUES ('${id}')`);
    const done = run(event);
    await blocked(db, 1);
    await other.commit();
    expect((await done).outcomes).toEqual(['skipped-duplicate']);
  });

  test('G16: holds an event behind what another worker has set aside', async () => {
    const { run } = await startBold();
    const [other] = await startEngines(1, { db, topologies: [bankOn(declareAccounts())] });
    // The last batch knew of no waiting event at first, and then of one under another key.
    for (const key of ['c', 'd']) {
      await other.batch([order('top up', key)]);
      expect((await run(order('look', key))).outcomes).toEqual([expect.stringMatching(/^waiting/)]);
    }
  });

  test('takes 2 round trips if it remembers its rows, and else 3', async () => {
    const { engine, batches } = await startBold();
    const plain = bankOn({ ...declareAccounts(), optimistic: true });
    const [reading] = await startEngines(1, { db, topologies: [plain] });
    const least = async (each: typeof engine) => {
      batches();
      for (let turn = 0; turn < 5; turn++)
        await each.batch([order('add', 'a'), order('look', 'b'), order('add', `n${turn}`)]);
      // A connection's first use takes one more, and so does an answer that comes before it is needed.
      return Math.min(...batches().map(({ roundTrips }) => roundTrips));
    };
    expect([await least(engine), await least(reading)]).toEqual([2, 3]);
  });

  test('is seldom tried while its assumptions fail, and again once they hold', async () => {
    const [engine, batches] = [await start(), watchBatches()];
    async function waysOf(count: number, before: () => Promise<TestEvent[]>) {
      batches();
      for (let turn = 0; turn < count; turn++) await engine.batch(await before());
      return batches().map(({ label }) => label);
    }
    const failures = (ways: string[]) => ways.filter((way) => way.endsWith('failed')).length;
    const repeated = order('add', 'a');
    const withOther = () => db.rows('UPDATE accounts SET total = total + 1').then(() => [order('add', 'a')]);
    expect(failures(await waysOf(20, async () => [{ ...repeated }]))).toBeLessThanOrEqual(1);
    const contended = await waysOf(25, withOther);
    expect(failures(contended)).toBeLessThanOrEqual(5);
    expect(contended).toContain('optimistic');
    expect((await waysOf(30, async () => [order('add', 'a')])).at(-1)).toBe('remembering');

    // One duplicate in five is too few to give up at once, and each fails its batch.
    const fresh = () => Array.from({ length: 4 }, () => order('add', 'b'));
    expect(failures(await waysOf(40, async () => [...fresh(), { ...repeated }]))).toBeLessThanOrEqual(10);
  });
});

describe('a state that calls itself optimistic', () => {
  function savingBy(save: (own: () => Promise<void>) => Promise<void>) {
    const accounts = declareAccounts();
    return {
      optimistic: true,
      async load(events, stores) {
        const loaded = await accounts.load(events, stores);
        return { ...loaded, save: () => save(() => loaded.save()) };
      },
    };
  }

  test.each([
    ['saves late', (own) => Promise.resolve().then(own)],
    ['saves late and swallows the error', (own) => Promise.resolve().then(own).catch(String)],
  ])('G10: runs carefully if it %s', async (_, save) => {
    const { run } = await startBold(savingBy(save));
    expect(await run(order('add', 'a'))).toEqual({ outcomes: ['updated'], ways: ['optimistic failed', 'careful'] });
    expect(await totals()).toEqual({ a: 2, b: 2 });
  });

  test('leaves no rejection unhandled if `save` throws while a check is failing', async () => {
    let throws = false;
    const { run, first } = await startBold(
      savingBy((own) => {
        if (throws) throw new Error('Cannot save');
        return own();
      }),
    );
    await run(order('look', 'a'));
    const [other] = await startEngines(1, { db, topologies: [bankOn(declareAccounts())] });
    await other.batch([order('top up', 'c')]);
    throws = true;
    await expect(run({ ...first[1] }, order('add', 'a'))).rejects.toThrow('Cannot save');
  });
});
