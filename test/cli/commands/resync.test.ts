import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { CHESSBOARD_PROJECTS, TALENT_TENANTS } from '../../../identity/topics.ts';
import { checkout } from '../../services/host.ts';
import { afterTest } from '../../support/after-test.ts';
import { createDeployment, type Deployment } from '../../support/deployment.ts';
import { startEngine } from '../../support/engine.ts';
import { tenantUpserted } from '../../support/events.ts';
import { json } from '../../support/repair-desk.ts';

let deployment: Deployment;
const TOPICS = { 'talent-sync': TALENT_TENANTS, 'chessboard-scopes': CHESSBOARD_PROJECTS };
const HOUR = 3_600_000;
const now = Date.now();
const hoursAgo = (hours) => new Date(now - hours * HOUR).toISOString();

beforeAll(async () => {
  deployment = await createDeployment({ partitions: 1 });
  const engine = await startEngine({ db: deployment.db });
  await engine.send([tenantUpserted({ Id: randomUUID() })]);
  await engine.close();
  const records = [6, 4, 2].map((hours) => ({ value: '{}', timestamp: String(now - hours * HOUR) }));
  for (const topic of Object.values(TOPICS)) await deployment.kafka.produce(deployment.topic(topic), records);
});
afterAll(() => deployment.close());

/** Commits these offsets for the two groups, as a worker that has left would have. */
async function commit(...offsets: number[]) {
  for (const [index, [topology, topic]] of Object.entries(TOPICS).entries()) {
    const partitions = [{ partition: 0, offset: String(offsets[index]) }];
    await deployment.kafka.admin.setOffsets({
      groupId: deployment.group(topology),
      topic: deployment.topic(topic),
      partitions,
    });
  }
}

async function state() {
  const offsets = Object.entries(TOPICS).map(async ([topology, topic]) => {
    return (await deployment.kafka.committedOffsets(deployment.group(topology), deployment.topic(topic)))[0] ?? 0;
  });
  const [{ version }] = await deployment.db.rows('SELECT version FROM identity.companies');
  return { offsets: await Promise.all(offsets), version: Number(version) };
}

test('it says what it will do, acts only when told to, and rewinds only talent-sync', async () => {
  await commit(3, 3);
  const before = await state();
  const plan = expect.stringMatching(/Rewind talent-sync .* to the start:[^]*tenants.v1 +0 +3 +0 +3\n/);
  expect(await deployment.cli(['resync', '--dry-run'])).toMatchObject({ code: 0, stdout: plan });
  const unasked = await deployment.cli(['resync', '--after-restore']);
  expect(unasked).toMatchObject({ code: 2, stdout: plan, stderr: expect.stringContaining('pass --yes') });
  expect(await state()).toEqual(before);

  expect(await deployment.cli(['resync', '--yes'])).toMatchObject({ code: 0, stdout: plan });
  expect(await state()).toEqual({ ...before, offsets: [0, 3] });
  expect(await deployment.db.rows('SELECT action, outcome FROM pin_stream.audit WHERE ended_at IS NOT NULL')).toEqual([
    { action: expect.stringMatching(/^resync --yes/), outcome: 'Rewound talent-sync. Start the workers.' },
  ]);
});

test('it needs no database, and then says that it leaves no audit row', async () => {
  await commit(3, 3);
  const result = await deployment.cli(['resync', '--yes'], { env: { DATABASE_URL: undefined } });
  expect(result).toMatchObject({ code: 0, stderr: expect.stringContaining('no audit row') });
  expect((await state()).offsets).toEqual([0, 3]);
});

test('while one of the groups is running it refuses, and changes nothing', async () => {
  await commit(3, 3);
  const before = await state();
  const groupId = deployment.group('chessboard-scopes');
  const member = deployment.kafka.client.consumer({ groupId, maxWaitTimeInMs: 50 });
  await member.subscribe({ topic: deployment.topic(CHESSBOARD_PROJECTS) });
  await member.run({ autoCommit: false, eachMessage: async () => {} });
  const result = await deployment.cli(['resync', '--after-restore', '--yes']).finally(() => member.disconnect());
  expect(result).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(`Nothing was changed: Kafka group ${groupId} is running`),
  });
  expect(await state()).toEqual(before);
});

test('after a restore, chessboard goes no further back than its startFrom', async () => {
  await commit(3, 3);
  deployment.reconfigure({ topologies: { 'chessboard-scopes': { startFrom: hoursAgo(5) } } });
  const { raised } = await json(deployment.cli(['resync', '--after-restore', '--yes', '--json']));
  expect(raised.floor).toBeGreaterThan(now - HOUR);
  expect(await state()).toEqual({ offsets: [0, 1], version: raised.floor });
});

test('startFrom: latest needs --from, which never moves an offset forward', async () => {
  await commit(1, 3);
  deployment.reconfigure({ topologies: { 'chessboard-scopes': { startFrom: 'latest' } } });
  const args = ['resync', '--after-restore', '--yes'];
  expect(await deployment.cli(args)).toMatchObject({ code: 2, stderr: expect.stringContaining('pass --from') });
  await json(deployment.cli([...args, '--from', hoursAgo(3), '--json']));
  expect((await state()).offsets).toEqual([1, 2]);
});

test('G14: after a restore it rewinds a topology that writes to Redis and Postgres, but not the gateway', async () => {
  const module = join(checkout, 'test/cli/commands/cached.fixture.ts');
  const own = await createDeployment({
    partitions: 1,
    config: { module, topologies: { 'gateway-users': { enabled: true } } },
  });
  afterTest(() => own.close());
  await own.cli(['migrate']);
  const { rewinds } = await json(own.cli(['resync', '--after-restore', '--dry-run', '--json']));
  expect(rewinds.map(({ topology }) => topology)).toEqual(['cached']);
});
