import { randomUUID } from 'node:crypto';
import { CHESSBOARD_PROJECTS } from '../../identity/topics.ts';
import { startPgBouncer } from '../services/pgbouncer.ts';
import { startProxy } from '../services/proxy.ts';
import { startService } from '../services/start.ts';
import { afterTest } from '../support/after-test.ts';
import { projectUpserted } from '../support/events.ts';
import { closeGate, holdSession, WORKER_SESSIONS } from '../support/locks.ts';
import { until } from '../support/until.ts';
import {
  countOutcomes,
  createScene,
  expectUndisturbed,
  linesOf,
  QUICK_EXPIRY,
  runningScene,
} from '../support/scene.ts';

const terminateSessions = (scene) => scene.db.rows(`SELECT pg_terminate_backend(pid, 10000) FROM ${WORKER_SESSIONS}`);

/** Well past the three tries after which an event could be blamed. */
const retried = (worker) => worker.waitForLog((line) => line.msg === 'partition paused' && line.retryInMs === 1000);

describe('with a server of its own', () => {
  let postgres;
  beforeAll(async () => void (postgres = await startService('postgres')));
  afterAll(() => postgres.remove());

  async function stopPostgres() {
    afterTest(() => postgres.start());
    await postgres.stop();
  }

  test('G1, G4: Postgres stops, the worker is killed, and after both restart nothing is lost', async () => {
    const { scene, worker } = await runningScene({ postgres: postgres.url, config: QUICK_EXPIRY });
    const before = await scene.committed();
    await stopPostgres();
    await scene.send(3);
    await retried(worker);
    await worker.kill();
    expect(await scene.committed()).toEqual(before);

    await postgres.start();
    scene.startWorker();
    await scene.expectAppliedOnce();
  });

  test('G4: a worker started while Postgres is down stays up, can be stopped, and begins once it is back', async () => {
    const scene = await createScene({ postgres: postgres.url });
    await stopPostgres();
    await scene.send(2);
    const [worker, stopped] = [scene.startWorker(), scene.startWorker()];
    await until('several tries', () => [worker, stopped].every((each) => linesOf(each, 'cannot migrate').length > 2));
    expect(linesOf(worker, 'cannot migrate')[0].err).toContain(String(postgres.port));
    expect(await stopped.stop()).toMatchObject({ code: 0 });

    await postgres.start();
    await scene.expectAppliedOnce();
  });

  test('G2, G4: Postgres crashes in the middle of a commit, and the same worker carries on', async () => {
    const { scene, worker } = await runningScene({ postgres: postgres.url });
    const before = await scene.committed();
    const gate = await closeGate(scene.db, 'in the commit');
    await scene.send(3);
    await gate.reached();
    afterTest(() => postgres.start());
    await postgres.kill();
    await worker.waitForLog('partition paused');
    expect(await scene.committed()).toEqual(before);

    await postgres.start();
    await scene.expectAppliedOnce();
    await expectUndisturbed(scene, worker);
  });
});

test('G4: connections terminated again and again in mid-transaction blame no event', async () => {
  const { scene, worker } = await runningScene({ users: 1 });
  const before = await scene.committed();
  const gate = await closeGate(scene.db, 'before the commit');
  await scene.send();
  for (let round = 0; round < 4; round++) {
    await gate.reached();
    await terminateSessions(scene);
  }
  await until('four pauses', () => linesOf(worker, 'partition paused').length >= 4);
  expect(await scene.committed()).toEqual(before);

  await gate.open();
  await scene.expectAppliedOnce();
  await expectUndisturbed(scene, worker);
});

test('G4: connections that hang time out, and the worker stays in its group for longer than a session', async () => {
  const scene = await createScene({ config: { postgres: { statementTimeout: '1s', connectTimeout: '1s' } } });
  const proxy = await startProxy(scene.db.url);
  afterTest(() => proxy.close());
  const worker = await scene.join([], { env: { DATABASE_URL: proxy.url } });
  await scene.send();
  await scene.settled();
  const before = await scene.committed();

  proxy.freeze();
  const sessionEnd = Date.now() + 6000;
  await scene.send(2);
  await worker.waitForLog((line) => line.msg === 'partition paused' && line.time > sessionEnd);
  expect(await scene.committed()).toEqual(before);
  await expectUndisturbed(scene, worker);

  proxy.thaw();
  await scene.expectAppliedOnce();
});

test('G2: a commit whose answer is lost with the connection is not applied again', async () => {
  const scene = await createScene({ users: 1 });
  const proxy = await startProxy(scene.db.url);
  afterTest(() => proxy.close());
  const worker = await scene.join([], { env: { DATABASE_URL: proxy.url } });
  const gate = await closeGate(scene.db, 'in the commit');
  await scene.send(3);
  await gate.reached();
  proxy.freeze();
  await gate.open();
  await until('the commit', () => scene.db.count('identity.users'));
  proxy.cut();
  proxy.thaw();

  await scene.expectAppliedOnce();
  // The stored position shows that the batch committed, so its records are not read again.
  expect(countOutcomes(worker, 'skipped-duplicate')).toBe(0);
});

test('G4: a read-only database pauses the partitions until it can be written again', async () => {
  const { scene, worker } = await runningScene();
  const before = await scene.committed();
  const admin = await holdSession(scene.db);
  await admin.query(`ALTER DATABASE ${scene.db.name} SET default_transaction_read_only = on`);
  await terminateSessions(scene);
  await scene.send(2);
  expect((await retried(worker)).err).toContain('read-only');
  expect(await scene.committed()).toEqual(before);

  await admin.query(`ALTER DATABASE ${scene.db.name} RESET default_transaction_read_only`);
  await scene.expectAppliedOnce();
  await expectUndisturbed(scene, worker);
});

test('G4: a missing table is named, and pauses only the pipeline that needs it', async () => {
  const { scene, worker } = await runningScene({ config: { topologies: {} } });
  await scene.db.rows('ALTER TABLE identity.project_versions RENAME TO gone');
  await scene.produce([projectUpserted({ Id: randomUUID(), DeveloperId: scene.tenantId })]);
  const projects = scene.topic(CHESSBOARD_PROJECTS);
  expect(await retried(worker)).toMatchObject({ topic: projects, err: expect.stringContaining('project_versions') });

  await scene.send();
  await until('the other pipeline', () => countOutcomes(worker, 'updated') === scene.users.length);
  expect(await scene.kafka.committedOffsets(scene.group('chessboard-scopes'), projects)).toEqual({});

  await scene.db.rows('ALTER TABLE identity.gone RENAME TO project_versions');
  await scene.expectAppliedOnce();
  expect(await scene.db.count('identity.project_versions')).toBe(1);
});

test('G2, G10, G11: two workers migrate, apply and relay through PgBouncer, and through its restart', async () => {
  const scene = await createScene({ talentSync: { batch: { maxEvents: 10 } } });
  const bouncer = await startPgBouncer(scene.db.url, { poolSize: 4 });
  afterTest(() => bouncer.remove());
  await scene.send(5);
  const workers = await Promise.all([1, 2].map(() => scene.join([], { env: { DATABASE_URL: bouncer.url } })));
  await scene.settled();
  expect(workers.flatMap(({ logs }) => logs.filter(({ level }) => level === 'error'))).toEqual([]);

  await bouncer.stop();
  await scene.send(5);
  await until('a pause', () => workers.some((worker) => linesOf(worker, 'partition paused').length > 0));
  await bouncer.start();
  await scene.expectAppliedOnce();
});
