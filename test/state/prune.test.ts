import { prune } from '../../state/prune.ts';
import { startEngines } from '../support/stepped-engine.ts';
import { ledger, opened } from '../support/ledger.ts';
import { createDeployment } from '../support/deployment.ts';
import { begin } from '../support/locks.ts';
import { until } from '../support/until.ts';

const addMarks = (marks: number, age: string) =>
  `INSERT INTO pin_stream.inbox SELECT gen_random_uuid(), now() - interval '${age}' FROM generate_series(1, ${marks})`;

async function start() {
  const [worker] = await startEngines(1, { topologies: [ledger] });
  const { database, config } = worker.engine;
  const reached = new Map();
  return { ...worker, step: () => database.transaction((sql) => prune(sql, config.settings.retention, reached)) };
}

test('G12: inbox marks go after 14 days, in small steps that do not walk what a snapshot keeps', async () => {
  const { db, engine, step } = await start();
  await begin(db, 'SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT');
  await db.rows(`${addMarks(12_000, '14 days 2 hours')}; ${addMarks(7, '13 days 22 hours')}`);
  const steps: [boolean, number][] = [];
  while (steps.length < 4) steps.push([await step(), await db.count('pin_stream.inbox')]);
  expect(steps).toEqual([
    [true, 7007],
    [true, 2007],
    [false, 7],
    [false, 7],
  ]);

  const reached = new Map();
  const entriesRead = () =>
    engine.database.transaction(async (sql) => {
      const read = async () =>
        (await sql.query<any>(`SELECT pg_stat_get_xact_tuples_returned('pin_stream.inbox_age'::regclass)::int AS n`))[0]
          .n;
      const before = await read();
      await prune(sql, engine.config.settings.retention, reached);
      return (await read()) - before;
    });
  expect(await entriesRead()).toBeGreaterThanOrEqual(12_000);
  expect(await entriesRead()).toBeLessThan(10);
});

test('G12: a dead letter goes 30 days after it was resolved or superseded; an open one stays, and so does the trace of a discarded one', async () => {
  const { batch, db, step } = await start();
  const letters = ['open 99', 'discarded 99', 'resolved 29', 'resolved 31', 'superseded 29', 'superseded 31'];
  await batch(letters.map((Id) => opened({ Id, Fault: 'refusal' })));
  await db.rows(`UPDATE pin_stream.dead_letters SET status = split_part(key, ' ', 1), created_at = '2000-01-01',
    closed_at = now() - split_part(key, ' ', 2)::integer * interval '1 day'`);
  expect(await step()).toBe(false);
  const left = await db.rows('SELECT key FROM pin_stream.dead_letters ORDER BY key');
  expect(left.map(({ key }) => key)).toEqual(['open 99', 'resolved 29', 'superseded 29', null]);
});

test('G12: pruning does not wait for rows that another worker is pruning', async () => {
  const { db, step } = await start();
  await db.rows(addMarks(10, '15 days'));
  await begin(db, 'SELECT FROM pin_stream.inbox LIMIT 3 FOR UPDATE');
  await step();
  expect(await db.count('pin_stream.inbox')).toBe(3);
});

test('G12: a running worker prunes by itself, as its config says', async () => {
  const deployment = await createDeployment({ partitions: 1, config: { retention: { inbox: '1d' } } });
  try {
    const { db } = deployment;
    await deployment.cli(['migrate']);
    await db.rows(`${addMarks(11_000, '2 days')}; ${addMarks(7, '1 hour')}`);
    deployment.startWorker();
    await until('the old marks to go', async () => (await db.count('pin_stream.inbox')) <= 7);
    expect(await db.count(`pin_stream.inbox WHERE marked_at > now() - interval '1 day'`)).toBe(7);
  } finally {
    await deployment.close();
  }
});
