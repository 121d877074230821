import { USERS } from '../../identity/topics.ts';
import { closeGate, WORKER_SESSIONS } from '../support/locks.ts';
import { until } from '../support/until.ts';
import { countOutcomes, QUICK_EXPIRY, runningScene } from '../support/scene.ts';

/** Kills the worker while one user's versions 2 to 4 stand at the gate, and lets the server finish what it was told. */
async function killAt(moment) {
  const { scene, worker } = await runningScene({ users: 1, config: QUICK_EXPIRY });
  const before = await scene.committed();
  const gate = await closeGate(scene.db, moment);
  await scene.send(3);
  await gate.reached();
  await worker.kill();
  await gate.open();
  await until('its sessions to end', async () => (await scene.db.count(WORKER_SESSIONS)) === 0);
  return { scene, before };
}

test('G1, G2: kill -9 before the database commit leaves nothing, and the next worker applies the batch', async () => {
  const { scene, before } = await killAt('before the commit');
  expect(await scene.db.rows('SELECT version::int FROM identity.users')).toEqual([{ version: 1 }]);
  expect(await scene.db.count('pin_stream.outbox')).toBe(0);
  expect(await scene.committed()).toEqual(before);

  const successor = scene.startWorker();
  await scene.expectAppliedOnce();
  expect(countOutcomes(successor, 'updated')).toBe(3);
});

test('G2: kill -9 between the database commit and the offset commit doubles nothing', async () => {
  const { scene, before } = await killAt('in the commit');
  await scene.expectRows();
  expect(await scene.db.count('pin_stream.outbox')).toBe(3);
  expect(await scene.committed()).toEqual(before);

  const successor = scene.startWorker();
  await scene.expectAppliedOnce();
  // It goes on from the stored positions, so it does not even read those records again.
  expect([countOutcomes(successor, 'updated'), countOutcomes(successor, 'skipped-duplicate')]).toEqual([0, 0]);
});

test('G10: kill -9 between a send and the outbox delete repeats the events with their MessageIds', async () => {
  const { scene } = await killAt('after the send');
  expect(await scene.read(USERS)).toHaveLength(4);
  expect(await scene.db.count('pin_stream.outbox')).toBe(3);

  await scene.send();
  scene.startWorker();
  expect(await scene.expectAppliedOnce()).toBe(3);
});
