/** Follows docs/writing-a-topology.md with the packed package, in a folder outside the checkout. */
import { cpSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { checkout, run } from './services/host.ts';
import { scratchDirectory } from './services/scratch.ts';
import { runCli, startCli } from './support/cli.ts';
import { createDatabase } from './support/database.ts';
import { connectKafka, uniqueName } from './support/kafka.ts';
import { eventually } from './support/until.ts';

const shop = scratchDirectory('shop');
const installed = { cwd: shop, script: join(shop, 'node_modules/.bin/pin-stream') };

async function json(args: string[], env = {}) {
  const { stdout, ...ended } = await runCli([...args, '--json'], { ...installed, env });
  expect(ended).toMatchObject({ code: 0 });
  return JSON.parse(stdout);
}

/** From a copy, since packing builds `dist`, which other tests are running. */
async function pack(): Promise<string> {
  const copy = scratchDirectory('clone');
  for (const name of readdirSync(checkout).filter((each) => !/^(\.|node_modules$|dist$)/.test(each)))
    cpSync(join(checkout, name), join(copy, name), { recursive: true });
  symlinkSync(join(checkout, 'node_modules'), join(copy, 'node_modules'));
  return join(copy, (await run('npm', ['pack', '--silent'], { cwd: copy })).trim());
}

beforeAll(async () => {
  const npm = (...args) => run('npm', args, { cwd: shop });
  writeFileSync(join(shop, 'package.json'), '{ "type": "module" }');
  await npm('install', '--prefer-offline', '--no-audit', '--no-fund', await pack(), 'rxjs@7', 'zod@4');
  cpSync(join(checkout, 'examples/orders'), shop, { recursive: true });
}, 600_000);

test("the example's own test passes", async () => {
  const report = await run(process.execPath, ['--test', '--test-reporter=tap'], { cwd: shop });
  expect(report).toContain('# pass 1\n# fail 0\n');
});

test('a user who publishes declarations can name every type', async () => {
  mkdirSync(join(shop, 'library'));
  cpSync(join(checkout, 'test/types/flow.ts'), join(shop, 'library/flow.ts'));
  const options = `--strict --module nodenext --declaration --emitDeclarationOnly --outDir library --skipLibCheck`;
  const nodeTypes = ['--types', 'node', '--typeRoots', join(checkout, 'node_modules/@types')];
  const tsc = join(checkout, 'node_modules/.bin/tsc');
  expect(await run(tsc, [...options.split(' '), ...nodeTypes, 'library/flow.ts', 'orders.ts'], { cwd: shop })).toBe('');
});

test('describe and replay work for the module', async () => {
  const config = ['--config', 'config.yaml'];
  expect((await json(['describe', ...config])).topologies).toMatchObject([
    { name: 'orders', pipelines: [{ stages: ['decode', 'dedupe', 'versionGuard', 'apply', 'fanOut'] }] },
  ]);
  const { outcomes } = await json(['replay', 'orders.jsonl', ...config]);
  expect(outcomes.map(({ outcome }) => outcome).sort()).toEqual([
    'created',
    'dead-lettered',
    'paid',
    'skipped-filtered',
  ]);
});

test('with no config, it replays a Talent dump, and it ships the schemas', async () => {
  const { outcomes } = await json(['replay', join(checkout, 'test/fixtures/dumps/kcat.jsonl')]);
  const counts = Object.fromEntries(outcomes.map(({ outcome, count }) => [outcome, count]));
  expect(counts).toEqual({ created: 2, 'status-changed': 1, 'skipped-stale': 1 });
  expect(readdirSync(join(shop, 'node_modules/@pin/stream/schemas'))).toEqual(readdirSync(join(checkout, 'schemas')));
});

test('run, dlq and the metrics work for the module, and a filtered event has its offset committed', async () => {
  const [db, kafka] = await Promise.all([createDatabase(), connectKafka()]);
  const [group, orders, shipments, dlq] = ['group', 'orders', 'shipments', 'dlq'].map((name) => uniqueName(name));
  const topics = {
    'shop.orders.v1': { name: orders },
    'shop.shipments.v1': { name: shipments },
    'shop.orders-dlq.v1': { name: dlq },
  };
  const config = { module: './orders.ts', topics, topologies: { orders: { group } } };
  writeFileSync(join(shop, 'live.yaml'), JSON.stringify(config));
  await kafka.createTopics([orders, shipments, dlq], { partitions: 1 });
  const env = { DATABASE_URL: db.url, HTTP_PORT: '0' };
  const worker = startCli(['run', '--config', 'live.yaml'], { ...installed, env });
  const send = (EventType, orderId, cents, version) =>
    kafka.produce(orders, [
      { key: orderId, headers: { MessageId: uniqueName(), EventType }, value: { orderId, cents, version } },
    ]);
  const committed = (offset) =>
    eventually(async () => expect(await kafka.committedOffsets(group, orders)).toEqual({ 0: offset }));

  try {
    const { port } = await worker.waitForLog('http listening');
    await send('OrderPaid', 'A-1', 900, 2);
    await send('OrderPlaced', 'A-1', 900, 1);
    await send('OrderPlaced', 'A-2', 'free', 1);
    await committed(3);
    // Alone in its batch, and last on its partition: no later event can commit for it.
    await send('OrderPlaced', 'trial-1', 1, 1);
    await committed(4);

    expect(await db.rows('SELECT id, status FROM orders')).toEqual([{ id: 'A-1', status: 'paid' }]);
    await eventually(async () => expect(await kafka.readTopic(shipments)).toMatchObject([{ key: 'A-1' }]));
    const letters = await runCli(['dlq', 'list', '--config', 'live.yaml'], { ...installed, env });
    expect(letters).toMatchObject({ code: 0, stdout: expect.stringMatching(/orders .*MALFORMED_EVENT/) });
    const metrics = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
    expect(metrics).toMatch(/_total\{topology="orders",.*outcome="paid".*\} 1\n/);
    expect(await worker.stop()).toMatchObject({ code: 0 });
  } finally {
    await worker.kill();
    await Promise.all([kafka.close(), db.drop()]);
  }
});
