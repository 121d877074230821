/** Timers in batches that race, and in `replay`, on real Postgres. */
import { Readable } from 'node:stream';
import { Random } from '../../../core/random.ts';
import { Delivery } from '../../../operators/delivery.ts';
import { countTimers, timersUnder } from '../../../state/timers/timer-backlog.ts';
import { readDue } from '../../../state/timers/timers.ts';
import { findWork } from '../../../state/waiting/waking.ts';
import { replay } from '../../../runtime/replay.ts';
import { resubmitLetters } from '../../../runtime/resubmit.ts';
import { fireDue } from '../../../runtime/drain.ts';
import { afterTest } from '../../support/after-test.ts';
import { collide } from '../../support/locks.ts';
import { startRegistry } from '../../support/schema-registry.ts';
import { startEngines, type SteppedEngine } from '../../support/stepped-engine.ts';
import alarms from './alarms.fixture.ts';
import { alarm, DEDUPED, IN, logsOf, order, recordAt } from './alarms.ts';

const start = (count: number, settings = {}) =>
  startEngines(count, { topologies: [alarms], config: { topologies: { alarms: settings } } });
const fire = ({ engine }: SteppedEngine) => fireDue(engine);
const send = ({ engine, pipelineOf }: SteppedEngine, given, topic = IN) =>
  engine.processor.process(pipelineOf(topic), [new Delivery(pipelineOf(topic), recordAt(0, given, { topic }))]);
const logs = async ({ db }: SteppedEngine) => logsOf(await db.rows('TABLE logs'));
const rolledBack = (workers: SteppedEngine[]) =>
  workers.flatMap((each) => each.logs).filter((line) => line.includes('rolled back'));

test('G2: of two batches that fire, cancel or move one timer, the first to commit wins', async () => {
  const [a, b] = await start(2);
  const cancel = (key: string) => () => send(b, order(key, 'cancel', { cancel: ['x'] }));
  const move = () => send(b, order('moved', 'move', { set: [alarm('x', 2e14)] }));
  const races = {
    twice: [() => fire(a), () => fire(b)],
    cancelled: [cancel('cancelled'), () => fire(a)],
    late: [() => fire(a), cancel('late')],
    moved: [move, () => fire(a)],
  };
  for (const [key, [first, second]] of Object.entries(races)) {
    await send(a, order(key, 'set', { set: [alarm('x', 1)] }));
    await collide<unknown, unknown>(a.db, 'DELETE OR UPDATE ON pin_stream.timers', first, second);
  }
  expect(await logs(a)).toEqual({ twice: 'set x', cancelled: 'set cancel', late: 'set x cancel', moved: 'set move' });
  expect(rolledBack([a, b])).toEqual([]);
});

test('G2: a timer fires once where no row of the state keeps two workers apart', async () => {
  const [a, b] = await start(2);
  await send(a, order('k', 'set', { set: [alarm('x', 1, { rejectUnless: 'ok' })] }));
  await a.db.rows('DELETE FROM logs');
  await collide(
    a.db,
    'DELETE ON pin_stream.timers',
    () => fire(a),
    () => fire(b),
  );
  expect(await a.db.rows('SELECT failures FROM pin_stream.dead_letters')).toEqual([{ failures: 1 }]);
});

test.each([IN, DEDUPED])('a timer of %s that was dead-lettered can be resubmitted', async (topic) => {
  const [a] = await start(1);
  await send(a, order('k', 'set', { set: [alarm('x', 1, { rejectUnless: 'ok' })] }), topic);
  await fire(a);
  expect(await resubmitLetters(a.engine, {})).toMatchObject([{ key: 'k', code: 'REFUSED', status: 'open' }]);
  await send(a, order('k', 'ok'), topic);
  expect(await resubmitLetters(a.engine, {}, { outOfOrder: true })).toMatchObject([
    { outcome: 'logged', status: 'resolved' },
  ]);
  expect(await logs(a)).toEqual({ k: 'set ok x' });
});

test('G2: with no dedupe, a dead letter that two operators resubmit at once is applied once', async () => {
  const [a, b] = await start(2);
  await send(a, order('k', 'late', { rejectUnless: 'ok' }));
  await send(a, order('k', 'ok'));
  const [first, second] = await collide(
    a.db,
    'UPDATE ON logs',
    () => resubmitLetters(a.engine, {}, { outOfOrder: true }),
    () => resubmitLetters(b.engine, {}, { outOfOrder: true }),
  );
  expect([...first, ...second].map(({ outcome }) => outcome)).toEqual(['logged', 'skipped-duplicate']);
  expect(await logs(a)).toEqual({ k: 'ok late' });
});

test('a batch that has nothing to do with timers does not touch their table', async () => {
  const [a] = await start(1);
  await a.db.rows('DROP TABLE pin_stream.timers');
  await send(a, order('k', 'plain'));
  expect(await logs(a)).toEqual({ k: 'plain' });
});

test('looking for due timers reads a few pages however many are pending, also with the statistics of an empty table', async () => {
  const [a] = await start(1);
  await a.db.rows(`ALTER TABLE pin_stream.timers SET (autovacuum_enabled = false); ANALYZE pin_stream.timers;
    INSERT INTO pin_stream.timers SELECT gen_random_uuid(), 'alarms', '${IN}', n, 'x', now() + interval '1 day',
      gen_random_uuid(), '', '', '[]' FROM generate_series(1, 50000) AS n`);
  const pages: number[] = [];
  const explaining = (sql) => ({
    async query(text: string, values) {
      const [row] = await sql.query(`EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) ${text}`, values);
      const { Plan } = row['QUERY PLAN'][0];
      pages.push(Plan['Shared Hit Blocks'] + Plan['Shared Read Blocks']);
      return [];
    },
  });
  const { database } = a.engine;
  await database.transaction(async (sql) => {
    // The first call of a function reads the catalog.
    for (const each of [sql, explaining(sql)]) {
      await findWork(each, [a.pipelineOf(IN), a.pipelineOf(DEDUPED)]);
      await readDue(each, a.pipelineOf(IN), { until: 2e14, limit: 5 });
    }
  });
  expect(Math.max(...pages)).toBeLessThan(30);

  await send(a, order('k', 'set', { set: [alarm('x', 1), alarm('y', 2)] }), DEDUPED);
  await a.db.rows('ANALYZE pin_stream.timers');
  const [few, many] = await countTimers(database);
  expect(few).toMatchObject({ pipeline: DEDUPED, count: 2, estimated: false, next: new Date(1) });
  expect(many).toMatchObject({ pipeline: IN, count: expect.closeTo(50_000, -3), estimated: true, overdue: 0 });
  expect(await timersUnder(database, ['k'])).toMatchObject([{ name: 'x' }, { name: 'y' }]);
});

test("a timer's record is not read as its topic's are, and needs no registry", async () => {
  const [a] = await start(1);
  await send(a, order('k', 'set', { set: [alarm('x', 1)] }));
  const registry = await startRegistry();
  afterTest(() => registry.close());
  const config = { topics: { [IN]: { format: 'registry', metadata: 'debezium' } } };
  const [b] = await startEngines(1, { db: a.db, topologies: [alarms], config });
  b.engine.config.schemaRegistry.connect(registry.url);
  await fire(b);
  expect([await logs(a), registry.requests]).toEqual([{ k: 'set x' }, []]);
});

describe('replay', () => {
  const run = ({ engine }: SteppedEngine, records: object[], chunk = 25) =>
    replay(
      engine,
      Readable.from(
        Array.from({ length: Math.ceil(records.length / chunk) }, (_, n) => records.slice(n * chunk, (n + 1) * chunk)),
      ),
    );

  test('goes by the timestamps across partitions, and leaves the timers after its last for the next dump', async () => {
    const [a] = await start(1);
    const set = (key: string, after: number) => recordAt(100, order(key, 'set', { set: [alarm('x', after)] }));
    const cancel = (key: string, time: number) =>
      recordAt(time, order(key, 'cancel', { cancel: ['x'] }), { partition: 1 });
    const first = [
      set('early', 50),
      set('late', 50),
      set('end', 200),
      set('after', 201),
      recordAt(300, order('last', 'last')),
    ];
    await run(a, [...first, cancel('early', 149), cancel('late', 150)]);
    expect(await logs(a)).toEqual({
      early: 'set cancel',
      late: 'set x cancel',
      end: 'set x',
      after: 'set',
      last: 'last',
    });
    await run(a, [cancel('after', 400)]);
    expect((await logs(a)).after).toBe('set x cancel');
  });

  test('G3: gives what one event at a time gives, at any batch size and concurrency', async () => {
    const random = new Random(11);
    const below = (limit: number) => random.below(limit);
    const name = () => 'abc'[below(3)];
    const orders = (depth: number) => ({
      cancel: below(4) === 0 ? [name()] : [],
      set: depth > 0 && below(3) > 0 ? [alarm(name(), 1 + below(300), orders(depth - 1))] : [],
    });
    const script = Array.from({ length: 200 }, (_, n) => ({
      time: n * 5,
      key: below(8),
      say: `r${n}`,
      ...orders(n < 30 ? 0 : 3),
    }));

    const expected: Record<string, string> = {};
    const pending = new Map<string, any>();
    const handle = ({ time, key, say, cancel, set }) => {
      expected[key] = `${expected[key] ?? ''} ${say}`.trim();
      for (const cancelled of cancel) pending.delete(`${key} ${cancelled}`);
      for (const each of set) pending.set(`${key} ${each.say}`, { ...each, key, time: time + each.after });
    };
    for (const step of script) {
      for (;;) {
        const [next] = [...pending].sort(([x, one], [y, other]) => one.time - other.time || x.localeCompare(y));
        if (!next || next[1].time > step.time) break;
        pending.delete(next[0]);
        handle(next[1]);
      }
      handle(step);
    }

    const records = script
      .map(({ time, key, say, ...more }) => recordAt(time, order(String(key), say, more), { partition: key % 3 }))
      .sort((x, y) => x.partition - y.partition);
    for (const [maxEvents, concurrency] of [
      [1, 1],
      [7, 3],
      [1000, 2],
    ]) {
      const [a] = await start(1, { batch: { maxEvents }, concurrency });
      await run(a, records);
      expect(await logs(a)).toEqual(expected);
      expect(await a.db.count('pin_stream.timers')).toBe(pending.size);
      expect(a.logs.filter((line) => line.includes('"error"'))).toEqual([]);
    }
  });
});
