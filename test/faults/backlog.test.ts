import kafkajs from 'kafkajs';
import { TALENT_TENANTS, USERS } from '../../identity/topics.ts';
import { run } from '../services/host.ts';
import { tenantUpserted } from '../support/events.ts';
import { closeGate } from '../support/locks.ts';
import { stopsOf, TOKEN } from '../support/tally.ts';
import { eventually, until } from '../support/until.ts';
import { createScene, linesOf, QUICK_EXPIRY, runningScene, total } from '../support/scene.ts';

async function ask(worker, path) {
  const { port } = await worker.waitForLog('http listening');
  return (await fetch(`http://127.0.0.1:${port}${path}`)).text();
}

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

test('G4, G8: partitions that are stuck on a spent budget starve neither each other nor another pipeline', async () => {
  const { scene, worker } = await runningScene({ partitions: 12, users: 120, config: { memoryBudget: '4MiB' } });
  const gate = await closeGate(scene.db, 'before the commit');
  await scene.send(2, { Padding: '.'.repeat(80_000) });
  await gate.reached();
  const pausedFor = async (reason) =>
    (await ask(worker, '/metrics')).match(new RegExp(`^pin_stream_paused.*reason="${reason}".* 1$`, 'gm'))?.length;
  // No partition has as much as buffer.high.
  await until('the budget to be spent', async () => (await pausedFor('buffer')) === 12);

  const renaming = scene.db.rows('ALTER TABLE identity.users RENAME TO away');
  await gate.open();
  await renaming;
  await scene.send(1, { Padding: '.'.repeat(80_000) });
  await until('every partition to have had its try', async () => (await pausedFor('outage')) === 12);
  await scene.produce([tenantUpserted({ Id: crypto.randomUUID(), Name: 'Another' })]);
  await until('the other pipeline', async () => (await scene.db.count('identity.companies')) === 2);

  await scene.db.rows('ALTER TABLE identity.away RENAME TO users');
  await scene.expectAppliedOnce();
});

test('G1, G8: a record above memoryBudget stops its partition aloud, and a larger budget gets past it', async () => {
  const { scene, worker } = await runningScene({ config: { memoryBudget: '4MiB' } });
  const before = await scene.committed();
  const messages = [{ partition: 0, value: '.'.repeat(5_000_000) }];
  await scene.kafka.producer.send({ topic: scene.input, messages, compression: kafkajs.CompressionTypes.GZIP });
  const cure = `partition 0: the batch at offset ${before[0]} needs 5MiB in one piece; set memoryBudget`;
  expect(await worker.waitForLog('partition stopped')).toMatchObject({ level: 'error' });
  expect(await ask(worker, '/readyz')).toContain(cure);

  await scene.send();
  const ends = await scene.kafka.endOffsets(scene.input);
  await eventually(async () => expect(await scene.committed()).toEqual({ ...ends, 0: before[0] }));
  const lag = new RegExp(`^pin_stream_lag_records.*${scene.input}.*partition="0".* ${ends[0] - before[0]}$`, 'm');
  await until('the lag to show', async () => lag.test(await ask(worker, '/metrics')));

  await worker.stop();
  scene.reconfigure({ memoryBudget: '5MiB' });
  scene.startWorker();
  await scene.expectAppliedOnce({ deadLetters: 1 });
});
