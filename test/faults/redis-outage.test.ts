import { Redis } from 'ioredis';
import { startService } from '../services/start.ts';
import { afterTest } from '../support/after-test.ts';
import { until } from '../support/until.ts';
import { countOutcomes, createScene, expectUndisturbed, linesOf } from '../support/scene.ts';

let redis;
beforeAll(async () => void (redis = await startService('redis')));
afterAll(() => redis.remove());

async function ask(command) {
  const client = new Redis(redis.url);
  return client.call(command).finally(() => client.disconnect());
}

/** After a failure, or a slow answer, the worker leaves Redis alone for a while. */
function sendUntilMarked(scene) {
  return until('marks in Redis', () => scene.send().then(() => ask('DBSIZE')), { interval: 250 });
}

const FAULTS = {
  flushed: () => ask('FLUSHALL'),
  stopped: () => (afterTest(() => redis.start()), redis.stop()),
  frozen: () => (afterTest(() => redis.thaw()), redis.freeze()),
};

test.each(Object.keys(FAULTS))('G9: with Redis %s, repeats are still skipped and new events applied', async (fault) => {
  await ask('FLUSHALL');
  const scene = await createScene({ redis: redis.url });
  const worker = await scene.join();
  const marked = scene.next(2);
  await scene.produce(marked);
  await scene.settled();
  await sendUntilMarked(scene);

  await FAULTS[fault]();
  await scene.produce([...marked, ...scene.next(2)]);
  await scene.expectAppliedOnce();
  expect(countOutcomes(worker, 'skipped-duplicate')).toBe(marked.length);
  expect(linesOf(worker, 'partition paused')).toEqual([]);
  await expectUndisturbed(scene, worker);
  expect(await worker.stop()).toMatchObject({ code: 0 });
});

test('G9: a worker started while Redis is down works without it, and uses it once it is back', async () => {
  await ask('FLUSHALL');
  const scene = await createScene({ redis: redis.url, users: 1 });
  await FAULTS.stopped();
  const worker = await scene.join();
  await scene.send();
  await scene.expectAppliedOnce();
  await worker.waitForLog('Redis is unavailable');

  await redis.start();
  await sendUntilMarked(scene);
  await scene.expectAppliedOnce();
  await expectUndisturbed(scene, worker);
});
