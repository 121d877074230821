import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type AddressInfo } from 'node:net';
import { COMPANIES, TALENT_USERS } from '../../../identity/topics.ts';
import { createDatabase } from '../../support/database.ts';
import { createDeployment, type Deployment } from '../../support/deployment.ts';
import { startEngine } from '../../support/engine.ts';
import { newUser, tenantUpserted, userUpserted } from '../../support/events.ts';
import { json } from '../../support/repair-desk.ts';

let deployment: Deployment;
const missing = randomUUID();

beforeAll(async () => {
  deployment = await createDeployment({ partitions: 1 });
  const engine = await startEngine({ db: deployment.db });
  const waiters = [missing, missing, randomUUID()].map((tenant) => userUpserted(newUser(tenant)));
  await engine.send([...waiters, tenantUpserted({ Id: randomUUID() }), tenantUpserted({ Id: randomUUID(), Name: '' })]);
  await engine.close();
  await deployment.db.rows(`UPDATE pin_stream.outbox_bundles SET created_at = now() - interval '2 hours'`);
  await deployment.produce(waiters);
  const [groupId, topic] = [deployment.group('talent-sync'), deployment.topic(TALENT_USERS)];
  await deployment.kafka.admin.setOffsets({ groupId, topic, partitions: [{ partition: 0, offset: '1' }] });
});
afterAll(() => deployment.close());

test('it counts lag, waiting events, dead letters and the outbox', async () => {
  const status = await json(deployment.cli(['status', '--json']));
  expect(status).toMatchObject({
    groups: [
      { topology: 'talent-sync', workers: 0, partitions: [{ lag: 0 }, { committed: 1, end: 3, lag: 2 }] },
      { topology: 'chessboard-scopes', partitions: [{ lag: 0 }] },
    ],
    waiting: [{ topology: 'talent-sync', code: 'IDENTITY_SYNC_COMPANY_NOT_FOUND', count: 3 }],
    dependencies: [{ dependency: `company:${missing}`, count: 2 }, { count: 1 }],
    deadLetters: [{ code: 'IDENTITY_SYNC_INVALID_PAYLOAD', count: 1 }],
    outbox: [{ topic: COMPANIES, count: 1 }, { topic: 'pin.identity.talent-sync-dlq.v1' }],
    relayed: false,
  });
  expect(Math.floor(status.outbox[0].oldestAge / 3600)).toBe(2);
  expect((await deployment.cli(['status'])).stdout).toMatch(/0 workers, lag 2:[^]*companies.v1 +1 +2h\n/);
});

test('with Kafka down it says so, and still shows what Postgres holds', async () => {
  const broken = createServer((socket) => socket.destroy()).listen(0, '127.0.0.1');
  await once(broken, 'listening');
  const env = { KAFKA_BROKERS: `127.0.0.1:${(broken.address() as AddressInfo).port}` };
  const { code, stdout } = await deployment.cli(['status'], { env }).finally(() => broken.close());
  expect(code).toBe(0);
  expect(stdout).toMatch(/lag unknown: Kafka broker[^]*IDENTITY_SYNC_COMPANY_NOT_FOUND +3/);
});

test('on a database that was never migrated it says what to do', async () => {
  const empty = await createDatabase();
  const result = await deployment.cli(['status'], { env: { DATABASE_URL: empty.url } }).finally(() => empty.drop());
  expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining('pin-stream migrate') });
});
