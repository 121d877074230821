import { USERS } from '../../identity/topics.ts';
import { startService } from '../services/start.ts';
import { afterTest } from '../support/after-test.ts';
import { closeGate } from '../support/locks.ts';
import { eventually } from '../support/until.ts';
import { createScene } from '../support/scene.ts';

let broker;
beforeAll(async () => void (broker = await startService('kafka')));
afterAll(() => broker.remove());

/** One user's versions 1 to 5 are read, `fault` strikes, and only then do they reach the outbox. */
async function strandFiveVersions(fault, config) {
  const scene = await createScene({ brokers: broker.url, users: 1, config });
  const worker = await scene.join();
  await scene.settled();
  const gate = await closeGate(scene.db, 'before the commit');
  await scene.send(5);
  await gate.reached();
  await fault();
  await gate.open();
  await worker.waitForLog((line) => line.msg === 'cannot relay the outbox' && line.topic === scene.topic(USERS));
  await scene.expectRows();
  expect(await scene.db.count(`pin_stream.outbox WHERE topic = '${scene.topic(USERS)}'`)).toBe(5);
  return { scene, worker };
}

test('G4, G10: a frozen broker times out; sends that it takes late repeat events, and never reorder them', async () => {
  const freeze = () => (afterTest(() => broker.thaw()), broker.freeze());
  const { scene, worker } = await strandFiveVersions(freeze, { kafka: { requestTimeout: '2s' } });
  await broker.thaw();
  await scene.send();
  await scene.expectAppliedOnce();
  expect(worker.isRunning()).toBe(true);
});

test('G4, G10: with Kafka stopped, versions 1 to 5 stay in the outbox and workers start and stay up; then all go in order', async () => {
  const stop = () => (afterTest(() => broker.start()), broker.stop());
  // No wait for Kafka may grow to the backoff, or this test would time out.
  const { scene, worker } = await strandFiveVersions(stop, { retry: { min: '10m', max: '10m' } });
  await worker.waitForLog('Lost the place in the group');
  const [late, creating, stopped] = [scene.startWorker(), scene.startWorker(['--create-topics']), scene.startWorker()];
  expect((await late.waitForLog('Kafka cannot be used')).err).toContain(broker.url);
  await creating.waitForLog('cannot create topics');
  await stopped.waitForLog('Kafka cannot be used');
  expect(await stopped.stop()).toMatchObject({ code: 0 });

  await broker.start();
  await eventually(async () => expect(await scene.members()).toHaveLength(3));
  await scene.expectAppliedOnce();
  expect(await worker.stop()).toMatchObject({ code: 0 });
  await scene.send();
  await scene.expectAppliedOnce();
});
