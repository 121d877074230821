import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { Redis } from 'ioredis';
import { findLostBlocks } from '../../identity/operations/lost-blocks.ts';
import { ACCESS, USERS } from '../../identity/topics.ts';
import { json, runRunbookSql, startRepairDesk } from '../support/repair-desk.ts';
import { run } from '../services/host.ts';
import { postgresProgram } from '../services/programs.ts';
import { createDeployment, type Deployment } from '../support/deployment.ts';
import {
  newUser,
  projectUpserted,
  tenantUpserted,
  toRecord,
  userBlocked,
  userUpserted,
  type TestEvent,
} from '../support/events.ts';
import { until } from '../support/until.ts';

let deployment: Deployment;
let redis: Redis;
const tenantId = randomUUID();
const [old, late, suspect] = [newUser(tenantId), newUser(tenantId), newUser(tenantId)];
const gatewayKey = ({ Id }) => `gateway:user:${Id}`;

beforeAll(async () => {
  deployment = await createDeployment({
    partitions: 1,
    config: { topologies: { 'gateway-users': { enabled: true } } },
  });
  redis = new Redis(deployment.env.REDIS_URL!);
});
afterAll(async () => {
  await redis.del([old, late, suspect].map(gatewayKey));
  redis.disconnect();
  await deployment.close();
});

/** A worker handles all that is unread, and then stops. */
async function work(events: TestEvent[]) {
  await deployment.produce(events);
  const worker = deployment.startWorker();
  await deployment.settled();
  await worker.stop();
}

const atGateway = (user) => redis.hget(gatewayKey(user), 'status');
const highestPublished = async (topic) =>
  Math.max(...(await deployment.read(topic)).map(({ value }) => JSON.parse(value!).Version));

test('after an older backup is restored, twice, lost events are applied again and blocks pass the gateway', async () => {
  const { db } = deployment;
  const backup = join(deployment.folder, 'backup.dump');
  const restore = async () => {
    await run(await postgresProgram('pg_restore'), ['--clean', '--single-transaction', '-d', db.url, backup]);
    expect(await db.rows('SELECT FROM identity.users')).toHaveLength(2);
    return json(deployment.cli(['resync', '--after-restore', '--yes', '--json']));
  };
  const block = ({ Id }) => json(deployment.cli(['user', 'block', Id, '--reason', 'CareIntervention', '--json']));
  const project = { Id: randomUUID(), DeveloperId: tenantId };

  await work([tenantUpserted({ Id: tenantId }), userUpserted(old), userUpserted(suspect)]);
  await db.rows(
    `INSERT INTO identity.role_assignments (id, user_id, role_id, company_id, scope_type, project_id, status)
     SELECT gen_random_uuid(), user_id, role_id, company_id, 'Project', $1, 'Active' FROM identity.role_assignments`,
    [project.Id],
  );
  await run(await postgresProgram('pg_dump'), ['-Fc', '-f', backup, db.url]);

  await block(suspect);
  await work([
    userUpserted({ ...old, Version: 2, Email: 'new@example.ru' }),
    userUpserted(late),
    projectUpserted(project),
  ]);
  // As PIN's own changes would, this takes the gateway to versions that no re-read of Talent's events reaches.
  for (const user of [old, late]) await redis.hincrby(gatewayKey(user), 'version', 50);
  await until('marks in Redis', async () => (await redis.keys('pin-stream:*')).length > 0);

  const first = await restore();
  expect(first.lostBlocks).toMatchObject([{ userId: suspect.Id, reason: 'CareIntervention', blockableNow: true }]);
  expect(first.raised.floor).toBeGreaterThan(Math.max(await highestPublished(USERS), await highestPublished(ACCESS)));
  await block(suspect);
  await work([userBlocked({ Id: old.Id, Version: 3 }), userBlocked({ Id: late.Id, Version: 2 })]);

  const expected = [
    { status: 'Blocked', email: 'new@example.ru' },
    ...Array(2).fill({ status: 'Blocked', email: null }),
  ];
  expect(await db.rows('SELECT status, email FROM identity.users ORDER BY email')).toEqual(expected);
  expect(await db.rows(`SELECT DISTINCT status FROM identity.role_assignments WHERE scope_type = 'Project'`)).toEqual([
    { status: 'Revoked' },
  ]);
  expect(await Promise.all([old, late, suspect].map(atGateway))).toEqual(['Blocked', 'Blocked', 'Blocked']);
  expect(await highestPublished(ACCESS)).toBeGreaterThan(first.raised.floor);

  const second = await restore();
  expect(second.raised.floor).toBeGreaterThan(await highestPublished(USERS));
  expect(second.lostBlocks).toMatchObject([{ userId: suspect.Id }]);

  await db.rows(`INSERT INTO identity.refresh_sessions VALUES (gen_random_uuid(), $1, 'Active')`, [old.Id]);
  expect(await runRunbookSql(db.url, 'resync-and-restore.md', 0)).toBe('UPDATE 1\n');
});

test('a published block counts as lost only if PIN made it, it still stands, and the database lacks it', async () => {
  const desk = await startRepairDesk();
  try {
    const [held, older] = [newUser(desk.tenantId), newUser(desk.tenantId)];
    const [lifted, talents, absent] = [randomUUID(), randomUUID(), randomUUID()];
    await desk.send([held, older].map((user) => userUpserted({ ...user, Status: 'Blocked' })));
    const BlockedAt = '2026-04-01T00:00:00.000Z';
    await desk.db.rows('UPDATE identity.users SET blocked_at = $2 WHERE id = $1', [held.Id, BlockedAt]);
    const blocked = (UserId, Reason = 'AdminDecision') => ({ UserId, Reason, BlockedAt, Version: 5 });
    const events = [
      ...[held.Id, older.Id, lifted, absent].map((id) => blocked(id)),
      blocked(talents, 'TalentBlocked'),
      { UserId: absent, Status: 'Blocked', Version: 6 },
      { UserId: lifted, Status: 'Active', Version: 6 },
      blocked(lifted),
    ];
    const records = events.map((event) =>
      toRecord({ topic: USERS, key: null, headers: {}, value: JSON.stringify(event) }, 0),
    );
    expect(await findLostBlocks(desk.engine.database, Readable.from([records]))).toMatchObject([
      { userId: older.Id, blockableNow: false },
      { userId: absent, blockableNow: false },
    ]);
  } finally {
    await desk.close();
  }
});
