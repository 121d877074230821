import { randomUUID } from 'node:crypto';
import { Cluster } from '../../kafka/client/cluster.ts';
import { kafkaConnection } from '../../kafka/client/connection.ts';
import { BATCH_LIFETIME_MS, Sequences } from '../../kafka/produce/sequences.ts';
import { KafkaPublisher } from '../../sinks/kafka-publisher.ts';
import { RelayLease } from '../../state/outbox/relay-lease.ts';
import { afterTest } from '../support/after-test.ts';
import { startEngine } from '../support/engine.ts';
import { connectKafka } from '../support/kafka.ts';
import { expectTombstonesLast } from './frozen-relay.ts';

test.each([
  ['on a compacted topic', { config: { 'cleanup.policy': 'compact' } }],
  ['through a restore', { restore: true }],
  ['when its successor has the next producer id', { newPeriod: true }],
  ['through both a restore and a change of producer id', { restore: true, newPeriod: true }],
])('G10: a relay that wakes after its lease cannot write behind the tombstones, %s', (_, options) =>
  expectTombstonesLast(options),
);

test('G10: after a lost answer, the next record is not mistaken for a repeat, and neither a very late batch nor a turn that is over is sent', async () => {
  const [world, kafka] = await Promise.all([startEngine(), connectKafka()]);
  const connection = kafkaConnection(kafka.brokers, {});
  const publisher = new KafkaPublisher({ connection, partitioner: 'murmur2', maxRecordBytes: 1_000_000 });
  // oxlint-disable-next-line typescript/unbound-method
  const { call } = Cluster.prototype;
  const restore = () => void (Cluster.prototype.call = call);
  afterTest(restore, () => Promise.all([publisher.close(), kafka.close(), world.close()]));
  const topic = await kafka.newTopic({ partitions: 1 });
  const lease = new RelayLease(world.engine.database, 10_000);
  await lease.hold();
  const { turn } = lease;
  const send = (value) => publisher.send(topic, [{ key: randomUUID(), value, headers: [] }], undefined, turn);

  await send('a');
  Cluster.prototype.call = async function (route, ...rest) {
    const answer = await call.call(this, route, ...rest);
    if (route.lane) throw new Error('The answer was lost');
    return answer;
  };
  await expect(send('b')).rejects.toThrow('Cannot write');
  restore();
  await send('c');
  const { now } = Date;
  afterTest(() => void (Date.now = now));
  Cluster.prototype.call = function (route, ...rest) {
    if (route.lane) Date.now = () => now() + 2 * BATCH_LIFETIME_MS;
    return call.call(this, route, ...rest).finally(() => (Date.now = now));
  };
  await expect(send('late')).rejects.toHaveProperty('cause.cause.message', expect.stringContaining('too long'));
  restore();
  await lease.release(true);
  await expect(send('d')).rejects.toHaveProperty('cause.message', 'The turn at the relay is over');
  expect((await kafka.readTopic(topic)).map(({ value }) => value)).toEqual(['a', 'b', 'c']);
});

test.each(['CreateTime', 'LogAppendTime'])(
  'G10: a batch that the broker drops, since another relay has had its epoch, is sent again (%s)',
  async (type) => {
    const kafka = await connectKafka();
    const connection = kafkaConnection(kafka.brokers, {});
    const topic = await kafka.newTopic({ partitions: 1, config: { 'message.timestamp.type': type } });
    const [databaseId, clock] = [randomUUID(), { tick: 1 }];
    const [one, copy] = [0, 1].map(() => {
      const publisher = new KafkaPublisher({ connection, partitioner: 'murmur2', maxRecordBytes: 1_000_000 });
      afterTest(() => publisher.close());
      const turn = { databaseId, abandoned: [], tick: async (spent) => (clock.tick = Math.max(clock.tick, spent + 1)) };
      return (value) => publisher.send(topic, [{ key: value, value, headers: [] }], undefined, turn);
    });
    afterTest(() => kafka.close());
    const dropped = { code: 'DUPLICATE_SEQUENCE_NUMBER', message: expect.stringContaining('a copy of this database') };

    await one('a');
    await expect(copy('b')).rejects.toMatchObject(dropped);
    await copy('b');
    await expect(one('c')).rejects.toMatchObject(dropped);
    await one('c');
    await one('d');
    expect((await kafka.readTopic(topic)).map(({ value }) => value)).toEqual(['a', 'b', 'c', 'd']);
  },
);

test("a batch on its way to one broker does not make another broker's next request wait for a new epoch", async () => {
  const sequences = new Sequences({ databaseId: randomUUID(), abandoned: [], tick: async (spent) => spent + 1 });
  await sequences.renew([0]);
  sequences.sent(0, sequences.next(0));
  await sequences.renew([1]);
  expect(sequences.next(1).epoch).toBe(1);
  await sequences.renew([0]);
  expect(sequences.next(0).epoch).toBe(2);
});
