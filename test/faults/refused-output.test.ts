import { randomBytes } from 'node:crypto';
import kafkajs from 'kafkajs';
import { ACCESS } from '../../identity/topics.ts';
import { talentSync } from '../../identity/talent-sync/topology.ts';
import { userUpserted } from '../support/events.ts';
import { eventually, until } from '../support/until.ts';
import { createScene, linesOf } from '../support/scene.ts';

const DLQ = talentSync.deadLetterTopic;
const malformed = (value) => ({ ...userUpserted({ Id: 'bad' }), value });
const refusal = (worker, topic) =>
  worker.waitForLog((line) => line.msg === 'cannot relay the outbox' && line.topic === topic);

async function expectOnlyHeld(scene, topic, count) {
  const backlog = 'SELECT topic, count(*)::int FROM pin_stream.outbox GROUP BY topic';
  await scene.consumed();
  await eventually(async () => expect(await scene.db.rows(backlog)).toEqual([{ topic, count }]));
  await scene.expectPublished();
}

test('G8, G10: a DLQ topic that does not exist holds back only itself, and does not count against the limit', async () => {
  const scene = await createScene({ without: [DLQ, ACCESS], config: { outbox: { limit: 2 } } });
  const worker = await scene.join();
  const { port } = await worker.waitForLog('http listening');
  const expectMissing = (...topics) =>
    eventually(async () => {
      const { ready, outputs } = await (await fetch(`http://127.0.0.1:${port}/readyz`)).json();
      const named = [...outputs.matchAll(/topic (\S+): it does not exist/g)].map(([, name]) => name);
      expect([ready, named.sort()]).toEqual([topics.length === 0, topics.map(scene.topic)]);
    });
  await expectMissing(ACCESS, DLQ);
  await scene.kafka.createTopics([scene.topic(ACCESS)]);
  await expectMissing(DLQ);

  const values = ['{1', '{2', '{3', '{4'];
  await scene.produce(values.map(malformed));
  expect((await refusal(worker, scene.topic(DLQ))).err).toContain('does not exist');
  for (let round = 0; round < 3; round++) {
    await scene.send();
    await expectOnlyHeld(scene, scene.topic(DLQ), 4);
  }

  await scene.kafka.createTopics([scene.topic(DLQ)]);
  await scene.expectAppliedOnce({ deadLetters: 4 });
  expect((await scene.read(DLQ)).map(({ value }) => value)).toEqual(values);
  await expectMissing();
});

test('G10: a record that the broker refuses holds back only its topic, and goes once it is accepted', async () => {
  const scene = await createScene({ without: [ACCESS] });
  const name = scene.topic(ACCESS);
  await scene.kafka.createTopics([name], { config: { 'max.message.bytes': '100' } });
  const worker = await scene.join();
  await scene.send();
  expect((await refusal(worker, name)).err).toContain('larger than the broker accepts');
  await scene.send();
  await expectOnlyHeld(scene, name, scene.users.length);

  const configEntries = [{ name: 'max.message.bytes', value: '1000000' }];
  await scene.kafka.admin.alterConfigs({
    resources: [{ type: kafkajs.ConfigResourceTypes.TOPIC, name, configEntries }],
  });
  await scene.expectAppliedOnce();
  expect(new Set((await scene.read(ACCESS)).map(({ key }) => key))).toEqual(new Set(scene.users.map(({ Id }) => Id)));
});

test('G10: while a refused record is retried, the records before it are not sent again', async () => {
  const scene = await createScene({ without: [ACCESS] });
  const name = scene.topic(ACCESS);
  await scene.kafka.createTopics([name], { partitions: 1, config: { 'max.message.bytes': '5000' } });
  const worker = await scene.join();
  const publish = `SELECT pin_stream.publish($1, 'key', 'type', 'User', to_json(payload)) FROM unnest($2::text[]) AS payload`;
  await scene.db.rows(publish, [name, ['before', '.'.repeat(6000), 'after']]);
  await until('three tries', () => linesOf(worker, 'cannot relay the outbox').length >= 3);
  expect((await scene.read(ACCESS)).map(({ value }) => value)).toEqual(['"before"']);
  expect(await scene.db.count(`pin_stream.outbox WHERE topic = '${name}'`)).toBe(2);
});

test('G6: a dead letter too large for its topic goes out without its value, and Postgres keeps it whole', async () => {
  const scene = await createScene({ without: [DLQ] });
  await scene.kafka.createTopics([scene.topic(DLQ)], { config: { 'max.message.bytes': '5000' } });
  const large = randomBytes(50_000);
  await scene.produce(['{before', large, '{after'].map(malformed));
  await scene.send();
  scene.startWorker();
  await scene.expectAppliedOnce({ deadLetters: 3 });

  const letters = (await scene.read(DLQ)).map(({ key, value, headers }) => [key, value, headers['x-dlq-omitted']]);
  expect(letters).toEqual([
    ['bad', '{before', undefined],
    ['bad', null, 'value'],
    ['bad', '{after', undefined],
  ]);
  expect(await scene.db.rows('SELECT FROM pin_stream.dead_letters WHERE record_value = $1', [large])).toHaveLength(1);
});
