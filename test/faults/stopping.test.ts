import { startProxy } from '../services/proxy.ts';
import { afterTest } from '../support/after-test.ts';
import { closeGate, holdSession, WORKER_SESSIONS } from '../support/locks.ts';
import { until } from '../support/until.ts';
import { countOutcomes, createScene, linesOf, runningScene, total } from '../support/scene.ts';

test('G11: SIGTERM under load finishes the batches in flight, commits, leaves the group and exits 0', async () => {
  // Nothing expires within this test: the successor can only get what was handed over.
  const config = { kafka: { sessionTimeout: '10m' }, outbox: { lease: '10m' }, shutdownTimeout: '10m' };
  const { scene, worker } = await runningScene({ config, talentSync: { batch: { maxEvents: 10 } } });
  const gate = await closeGate(scene.db, 'before the commit');
  await scene.send(20);
  await gate.reached();
  worker.signal('SIGTERM');
  await worker.waitForLog('stopping');
  await gate.open();
  expect(await worker.exited).toMatchObject({ code: 0 });

  const finished = countOutcomes(worker, 'updated');
  expect(finished).toBeGreaterThan(0);
  expect(finished).toBeLessThanOrEqual(30);
  expect(total(await scene.committed())).toBe(scene.users.length + finished);
  expect(await scene.members()).toEqual([]);

  const successor = scene.startWorker();
  expect(await scene.expectAppliedOnce()).toBe(0);
  expect(countOutcomes(successor, 'skipped-duplicate')).toBe(0);
});

test('G11: with Postgres frozen, SIGTERM leaves the group and ends the worker at shutdownTimeout; nothing is lost', async () => {
  const postgres = { statementTimeout: '10m', connectTimeout: '10m' };
  const config = { postgres, kafka: { sessionTimeout: '10m' }, outbox: { lease: '1s' }, shutdownTimeout: '4s' };
  const scene = await createScene({ config });
  const proxy = await startProxy(scene.db.url);
  afterTest(() => proxy.close());
  const worker = await scene.join([], { env: { DATABASE_URL: proxy.url } });
  const gate = await closeGate(scene.db, 'before the commit');
  await scene.send(2);
  await gate.reached();
  proxy.freeze();
  await gate.open();
  expect(await worker.stop()).toMatchObject({ code: 0 });
  expect(linesOf(worker, 'shutdownTimeout')).toHaveLength(1);
  expect(await scene.committed()).toEqual({});
  await until('the group to be empty', async () => (await scene.members()).length === 0);

  proxy.cut();
  scene.startWorker();
  await scene.expectAppliedOnce();
});

test('G11: three workers that migrate at once take turns, and none fails', async () => {
  const scene = await createScene();
  // The first worker stops at this schema, with the others behind it.
  const blocker = await holdSession(scene.db);
  await blocker.query('BEGIN; CREATE SCHEMA pin_stream');
  const workers = [1, 2, 3].map(() => scene.startWorker());
  const migrating = () => scene.db.count(`${WORKER_SESSIONS} AND wait_event_type = 'Lock'`);
  await until('all three to be migrating', async () => (await migrating()) === 3);
  await blocker.query('ROLLBACK');

  for (const worker of workers) await worker.waitForLog('worker started');
  expect(workers.flatMap((worker) => linesOf(worker, 'cannot migrate'))).toEqual([]);
  expect(await scene.db.count('identity.roles')).toBe(1);
  await scene.send();
  await scene.expectAppliedOnce();
});

test('G11: a worker runs on a newer schema, unless a migration declares that it cannot', async () => {
  const scene = await createScene();
  expect(await scene.cli(['migrate'])).toMatchObject({ code: 0 });
  await scene.db
    .rows(`ALTER TABLE identity.users ADD nickname text; ALTER TABLE pin_stream.outbox_bundles ADD priority integer;
    INSERT INTO pin_stream.migrations SELECT name, max(version) + 1, false FROM pin_stream.migrations GROUP BY name`);
  scene.startWorker();
  await scene.send(2);
  await scene.expectAppliedOnce();

  await scene.db.rows(`INSERT INTO pin_stream.migrations SELECT min(name), 99, true FROM pin_stream.migrations`);
  for (const flags of [[], ['--no-migrate']]) {
    const { code, stderr } = await scene.startWorker(flags).exited;
    expect(code).toBe(2);
    expect(stderr).toMatch(/^pin-stream: Migration \S+ 99 needs a newer worker.*\n$/m);
  }
});
