/** Follows docs/writing-a-topology.md with the packed package, in a folder outside the checkout. */
import { cpSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { checkout, run } from './services/host.ts';
import { scratchDirectory } from './services/scratch.ts';
import { sharedUrl } from './services/service.ts';
import { runCli, startCli, type CliOptions } from './support/cli.ts';
import { createDatabase } from './support/database.ts';
import { connectKafka, uniqueName } from './support/kafka.ts';
import { startPriceService } from './support/price-service.ts';
import { eventually } from './support/until.ts';

const shop = scratchDirectory('shop');
const installed = { cwd: shop, script: join(shop, 'node_modules/.bin/pin-stream') };

const own = { cwd: shop, script: join(shop, 'shop.ts') };
const IDENTITY_WORDS =
  /identity|talent|chessboard|ExternalId|EventId|ReplicaVersion|compan(y|ies)|tenant|phone|(?<![a-z])pin(?![a-z])/i;

async function json(args: string[], options: CliOptions = installed) {
  const { stdout, ...ended } = await runCli([...args, '--json'], options);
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

test.each([
  ['debezium', 'products.jsonl', { created: 3, updated: 1, deleted: 1, 'no-op': 1 }],
  ['transfers', 'transfers.jsonl', { moved: 2, 'skipped-duplicate': 1, 'no-op': 1, 'dead-lettered': 1 }],
  ['checkout', 'checkout.jsonl', { placed: 2, paid: 1, expired: 1, 'dead-lettered': 1 }],
  ['windows', 'views.jsonl', { counted: 4, closed: 1, late: 1 }],
])('the example %s passes its test and replays its dump', async (example, dump, expected) => {
  const cwd = join(shop, example);
  cpSync(join(checkout, 'examples', example), cwd, { recursive: true });
  expect(await run(process.execPath, ['--test', '--test-reporter=tap'], { cwd })).toContain('# pass 1\n# fail 0\n');
  const { outcomes } = await json(['replay', dump, '--config', 'config.yaml'], { ...installed, cwd });
  expect(Object.fromEntries(outcomes.map(({ outcome, count }) => [outcome, count]))).toEqual(expected);
});

test('the price lookup passes its test and replays its dump', async () => {
  const cwd = join(shop, 'prices');
  cpSync(join(checkout, 'examples/prices'), cwd, { recursive: true });
  expect(await run(process.execPath, ['--test', '--test-reporter=tap'], { cwd })).toContain('# pass 1\n# fail 0\n');
  const service = await startPriceService();
  writeFileSync(
    join(cwd, 'here.yaml'),
    JSON.stringify({ module: './prices.ts', topologies: { prices: { service: service.url } } }),
  );
  const { outcomes } = await json(['replay', 'lines.jsonl', '--config', 'here.yaml'], { ...installed, cwd }).finally(
    () => service.stop(),
  );
  expect(outcomes.map(({ outcome }) => outcome).sort()).toEqual(['dead-lettered', 'priced']);
});

test('a user who publishes declarations can name every type', async () => {
  mkdirSync(join(shop, 'library'));
  for (const file of ['flow.ts', 'rows.ts']) cpSync(join(checkout, 'test/types', file), join(shop, 'library', file));
  const options = `--strict --module nodenext --declaration --emitDeclarationOnly --outDir library --skipLibCheck --allowImportingTsExtensions`;
  const nodeTypes = ['--types', 'node', '--typeRoots', join(checkout, 'node_modules/@types')];
  const tsc = join(checkout, 'node_modules/.bin/tsc');
  expect(
    await run(
      tsc,
      [...options.split(' '), ...nodeTypes, 'library/flow.ts', 'library/rows.ts', 'orders.ts', 'shop.ts'],
      { cwd: shop },
    ),
  ).toBe('');
});

test('describe, replay and generate work for the module', async () => {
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
  const { stdout } = await runCli(['generate', '--events', '1', ...config], installed);
  expect(JSON.parse(stdout)).toMatchObject({ topic: 'shop.orders.v1', key: 'S1-1' });
});

test('with no config, it replays a Talent dump, and it ships the schemas', async () => {
  const { outcomes } = await json(['replay', join(checkout, 'test/fixtures/dumps/kcat.jsonl')]);
  const counts = Object.fromEntries(outcomes.map(({ outcome, count }) => [outcome, count]));
  expect(counts).toEqual({ created: 2, 'status-changed': 1, 'skipped-stale': 1 });
  expect(readdirSync(join(shop, 'node_modules/@pin/stream/schemas'))).toEqual(readdirSync(join(checkout, 'schemas')));
});

test("the program's help and refusals have its own name, and no word of identity", async () => {
  const help = async (...path): Promise<string> => {
    const { stdout } = await runCli([...path, '--help'], own);
    let text = stdout;
    for (const [, name] of (stdout.split('Commands:')[1] ?? '').matchAll(/^ {2}(?!help)(\w+)/gm))
      text += await help(...path, name);
    return text;
  };
  const text = await help();
  for (const part of ['Usage: shop totals', 'Usage: shop dlq replay', 'SHOP_CONFIG']) expect(text).toContain(part);
  expect(text).not.toMatch(IDENTITY_WORDS);
  expect(await runCli(['user', 'block'], own)).toMatchObject({ code: 2, stderr: "shop: unknown command 'user'\n" });
});

test("load runs the program's own workers on what it generates", async () => {
  await runCli(['generate', '--events', '200', '--bad', '5%', '--duplicates', '5%', '--out', 'made.jsonl'], own);
  const servers = ['--brokers', sharedUrl('kafka'), '--database', sharedUrl('postgres')];
  const { records, faults, outcomes } = await json(['load', 'made.jsonl', ...servers], own);
  expect({ records, faults }).toEqual({ records: 200, faults: [] });
  for (const outcome of ['created', 'paid', 'dead-lettered']) expect(JSON.stringify(outcomes)).toContain(outcome);
});

test('the program runs, explains and masks, and a filtered event has its offset committed', async () => {
  const [db, kafka] = await Promise.all([createDatabase(), connectKafka()]);
  const [group, orders, shipments, dlq] = ['group', 'orders', 'shipments', 'dlq'].map((name) => uniqueName(name));
  const topics = {
    'shop.orders.v1': { name: orders },
    'shop.shipments.v1': { name: shipments },
    'shop.orders-dlq.v1': { name: dlq },
  };
  const config = { topics, topologies: { orders: { group } } };
  writeFileSync(join(shop, 'live.yaml'), JSON.stringify(config));
  await kafka.createTopics([orders, shipments, dlq], { partitions: 1 });
  writeFileSync(join(shop, 'module.yaml'), JSON.stringify({ ...config, module: './orders.ts' }));
  const live = { ...own, env: { DATABASE_URL: db.url, HTTP_PORT: '0', SHOP_CONFIG: 'live.yaml' } };
  expect((await runCli(['totals'], live)).stderr).toMatch(/^shop: .*run `shop migrate`\n$/);
  const worker = startCli(['run', '--log-level', 'debug'], live);
  const send = (EventType, orderId, cents, version) =>
    kafka.produce(orders, [
      {
        key: orderId,
        headers: { MessageId: uniqueName(), EventType },
        value: { orderId, cents, version, buyer: 'Anna Smith' },
      },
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
    const letters = await runCli(['dlq', 'list'], live);
    expect(letters).toMatchObject({ code: 0, stdout: expect.stringMatching(/orders .*MALFORMED_EVENT/) });
    const metrics = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
    expect(metrics).toMatch(/_total\{topology="orders",.*outcome="paid".*\} 1\n/);

    expect(await json(['totals'], live)).toEqual([{ status: 'paid', orders: 1, cents: 900 }]);
    expect((await runCli(['explain', 'A-1'], live)).stdout).toContain('Verdict: The order is paid.');
    const throughModule = await json(['explain', 'A-1', '--config', 'module.yaml'], { ...live, ...installed });
    expect(throughModule).toMatchObject({ order: { status: 'paid' }, readings: [{ topic: orders, lag: 0 }] });
    expect(await json(['totals', '--config', 'module.yaml'], live)).toHaveLength(1);
    const { stdout: masked } = await runCli(['dump', orders, '--mask'], live);
    expect(masked).toContain('trial-1');
    expect(masked).not.toContain('Anna');

    const { code, stderr } = await worker.stop();
    expect(code).toBe(0);
    expect(worker.logs).toContainEqual(expect.objectContaining({ outcome: 'paid', key: 'A-1', version: 2 }));
    expect(stderr).not.toMatch(IDENTITY_WORDS);
  } finally {
    await worker.kill();
    await Promise.all([kafka.close(), db.drop()]);
  }
});
