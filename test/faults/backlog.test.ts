import { TALENT_TENANTS, USERS } from '../../identity/topics.ts';
import { run } from '../services/host.ts';
import { tenantUpserted } from '../support/events.ts';
import { closeGate } from '../support/locks.ts';
import { stopsOf, TOKEN } from '../support/tally.ts';
import { until } from '../support/until.ts';
import { createScene, linesOf, QUICK_EXPIRY, runningScene, total } from '../support/scene.ts';

const megabytesOf = async ({ pid }) => Number(await run('ps', ['-o', 'rss=', '-p', String(pid)])) / 1024;

test('G1, G8: workers join and leave while the sink is blocked on 180 MB; memory stays bounded, nothing is skipped', async () => {
  const { scene, worker } = await runningScene({ users: 30, config: { ...QUICK_EXPIRY, shutdownTimeout: '500ms' } });
  const [before, idle] = [await scene.committed(), await megabytesOf(worker)];
  const gate = await closeGate(scene.db, 'before the commit');
  for (let part = 0; part < 6; part++) await scene.send(10, { Padding: '.'.repeat(100_000) });
  await gate.reached();

  const sizes = [];
  const visitors = await Promise.all([scene.join(), scene.join()]);
  for (const each of [worker, ...visitors]) sizes.push(await megabytesOf(each));
  const joins = linesOf(worker, 'Joined the group').length;
  await Promise.all([visitors[0].stop(), visitors[1].kill()]);
  await until('the partitions to come back', () =>
    linesOf(worker, 'Joined the group')
      .slice(joins)
      .some(({ partitions }) => partitions.length === 6),
  );
  sizes.push(await megabytesOf(worker));
  expect(Math.max(...sizes) - idle).toBeLessThan(100);
  expect(await scene.committed()).toEqual(before);

  await gate.open();
  await scene.expectAppliedOnce();
});

test('G8: a pipeline pauses above outbox.limit while the others flow, and resumes when the outbox drains', async () => {
  const scene = await createScene({ without: [USERS], config: { outbox: { limit: 20 } } });
  const worker = await scene.join([], { env: { ADMIN_TOKEN: TOKEN } });
  const tenants = scene.topic(TALENT_TENANTS);
  const tenantsHandled = async () => total(await scene.kafka.committedOffsets(scene.group('talent-sync'), tenants));

  // Both pipelines get one step a round, and the next round waits for the tenants alone.
  let rounds = 0;
  await until('the users to fall five rounds behind', async () => {
    await scene.send();
    await scene.produce([tenantUpserted({ Id: scene.tenantId, Version: ++rounds + 1 })]);
    await until('the tenant', async () => (await tenantsHandled()) === rounds + 1);
    return rounds - total(await scene.committed()) / scene.users.length >= 5;
  });
  expect(await worker.waitForLog('over its limit')).toMatchObject({ topics: [scene.topic(USERS)], limit: 20 });
  expect(await stopsOf(worker)).toEqual([{ name: 'Outbox full', why: expect.stringContaining(scene.input) }]);
  const unsent = await scene.db.count(`pin_stream.outbox WHERE topic = '${scene.topic(USERS)}'`);
  expect(unsent).toBeGreaterThan(20);
  expect(unsent).toBeLessThan(rounds * scene.users.length);

  await scene.kafka.createTopics([scene.topic(USERS)]);
  await scene.expectAppliedOnce();
});
