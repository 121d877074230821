import { classifyFailure } from '../../core/failure.ts';
import { startOwnPostgres } from '../services/own-postgres.ts';
import { freePort } from '../services/ports.ts';
import { startService } from '../services/start.ts';
import { caughtUp, promote, startStandby } from '../services/standby.ts';
import { afterTest } from '../support/after-test.ts';
import { administer } from '../support/database.ts';
import { createScene, expectUndisturbed, linesOf, runningScene } from '../support/scene.ts';
import { get, ready } from '../support/tally.ts';
import { until } from '../support/until.ts';

/** More pauses than the three partitions make in two tries each. */
const keptPausing = (worker, cause) =>
  until(
    `pauses for ${cause}`,
    () => linesOf(worker, 'partition paused').filter(({ err }) => cause.test(err)).length > 6,
  );

test('G4: a full disk pauses the partitions until there is room', async () => {
  const postgres = await startOwnPostgres();
  afterTest(() => postgres.remove());
  const scene = await createScene({ postgres: postgres.url });
  const worker = await scene.join();
  const makeRoom = await postgres.fillDiskUnder(scene.db.url, 'identity.role_assignments');
  await scene.send(2);
  await keptPausing(worker, /Postgres .*No space left on device/);
  expect(await get(worker, '/readyz')).toMatchObject({ status: 503, text: expect.stringContaining('No space left') });
  expect(await scene.db.count('identity.users')).toBe(0);

  makeRoom();
  await scene.expectAppliedOnce();
  await ready(worker);
  await expectUndisturbed(scene, worker);
});

test('G4: wraparound protection, which has the code of a key that is too large, blames no event', async () => {
  const postgres = await startOwnPostgres();
  afterTest(() => postgres.remove());
  const { scene, worker } = await runningScene({ postgres: postgres.url });
  const letVacuumWork = await postgres.useUpTransactionIds();
  const refusal = await administer(postgres.url, 'SELECT pg_current_xact_id()').catch((error) => error);
  expect([refusal.code, classifyFailure(refusal)]).toEqual(['54000', 'outage']);
  await scene.send(2);
  await keptPausing(worker, /Postgres .*wraparound/);

  await letVacuumWork();
  await scene.expectAppliedOnce();
  await expectUndisturbed(scene, worker);
});

test('of several hosts the writable one is used, before and after a failover', async () => {
  const primary = await startService('postgres', 'native');
  const standby = await startStandby(primary);
  afterTest(
    () => primary.remove(),
    () => standby.remove(),
  );
  const scene = await createScene({ postgres: primary.url });
  const hosts = [await freePort(), primary.port, standby.port].map((port) => `127.0.0.1:${port}`);
  const env = { DATABASE_URL: `postgres://postgres@${hosts.join()}/${scene.db.name}?target_session_attrs=read-write` };
  const worker = await scene.join([], { env });
  await scene.send();
  await scene.expectAppliedOnce();

  await caughtUp(standby, primary);
  await primary.kill();
  const { code, stderr } = await scene.cli(['status'], { env });
  expect([code, stderr]).toEqual([1, expect.stringContaining(`nor at ${hosts[2]}: it is read-only`)]);
  await promote(standby);
  await scene.send();
  const versionsOn = ({ url }) =>
    administer(new URL(scene.db.name, url).href, 'SELECT DISTINCT replica_version::int FROM identity.users');
  await scene.consumed();
  // The former primary returns as a writable server, which the worker must leave alone once it has moved on.
  await primary.start();
  await administer(
    standby.url,
    `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '${scene.db.name}'`,
  );
  await scene.send();
  await scene.consumed();
  expect([await versionsOn(standby), await versionsOn(primary)]).toEqual([
    [{ replica_version: 3 }],
    [{ replica_version: 1 }],
  ]);
  await expectUndisturbed(scene, worker);
});
