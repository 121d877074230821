import { createLogger } from '../../core/logger.ts';
import { Cluster } from '../../kafka/client/cluster.ts';
import { kafkaConnection } from '../../kafka/client/connection.ts';
import { PERIOD } from '../../kafka/produce/sequences.ts';
import { KafkaPublisher } from '../../sinks/kafka-publisher.ts';
import { Relay } from '../../sinks/relay.ts';
import { Bundler } from '../../state/outbox/outbox-bundles.ts';
import { appendToOutbox } from '../../state/outbox/outbox.ts';
import { RelayLease } from '../../state/outbox/relay-lease.ts';
import { takeBackup } from '../services/backup.ts';
import { sharedUrl } from '../services/service.ts';
import { afterTest } from '../support/after-test.ts';
import { startEngine } from '../support/engine.ts';
import { connectKafka } from '../support/kafka.ts';
import { until } from '../support/until.ts';

const KEYS = Array.from({ length: 3000 }, (_, index) => `key ${index}`);

/** Holds the next write back on its way to the broker: the worst moment, since its relay has made every check. */
function holdNextWrite() {
  // oxlint-disable-next-line typescript/unbound-method
  const { call } = Cluster.prototype;
  const [reached, released] = [Promise.withResolvers<void>(), Promise.withResolvers<void>()];
  const restore = () => void (Cluster.prototype.call = call);
  afterTest(restore, () => released.resolve());
  Cluster.prototype.call = async function (route, ...rest) {
    if (route.lane?.startsWith('produce')) {
      restore();
      reached.resolve();
      await released.promise;
    }
    return call.call(this, route, ...rest);
  };
  return { reached: reached.promise, release: released.resolve };
}

/** A relay stands still past its lease while it sends 3,000 upserts. Another sends the keys' tombstones, and it wakes. */
export async function expectTombstonesLast({
  brokers = sharedUrl('kafka'),
  config = {},
  restore = false,
  newPeriod = false,
}) {
  const [world, kafka] = await Promise.all([startEngine(), connectKafka(brokers)]);
  const { database } = world.engine;
  const topic = await kafka.newTopic({ config });
  const [stopping, relaying, logs] = [new AbortController(), [] as Promise<void>[], []];
  const thaw = Promise.withResolvers<void>();
  let isFrozen = false;
  afterTest(async () => {
    thaw.resolve();
    stopping.abort();
    await Promise.all(relaying);
    await Promise.all([world.close(), kafka.close()]);
  });
  function startRelay(sql) {
    const connection = kafkaConnection(kafka.brokers, {});
    const publisher = new KafkaPublisher({ connection, partitioner: 'murmur2', maxRecordBytes: 200_000 });
    const logger = createLogger('info', { write: (line) => void logs.push(line) });
    const options = { backoff: { min: 1000, max: 60_000 }, logger, signal: stopping.signal };
    relaying.push(new Relay(sql, publisher, 10_000, options).run().finally(() => publisher.close()));
  }
  function publish(payload) {
    const bundler = new Bundler();
    for (const key of KEYS) bundler.add({ topic, key, headers: '[]', payload });
    return appendToOutbox(database, bundler.finish(), true);
  }
  const expire = () => database.query(`UPDATE pin_stream.relay_lease SET expires_at = now()`);
  const tick = async () => Number((await world.db.rows('TABLE pin_stream.relay_lease'))[0].tick);

  if (newPeriod)
    await database.query(`UPDATE pin_stream.relay_lease SET tick = (tick / ${PERIOD} + 2) * ${PERIOD} - 2`);
  // The backup knows of no turn, so nothing in it tells the frozen relay's epoch.
  const backup = restore ? await takeBackup(world.db.url) : undefined;

  await publish('{}');
  const write = holdNextWrite();
  startRelay(
    new Proxy(database, {
      get:
        (_, name) =>
        async (...args) => (isFrozen && (await thaw.promise), database[name](...args)),
    }),
  );
  await write.reached;
  isFrozen = true;
  const frozenAt = await tick();
  if (backup) {
    await backup.replaceTables();
    if (!newPeriod) await until('a later second', () => Date.now() / 1000 >= frozenAt + 1);
  } else await expire();
  if (newPeriod) {
    // A turn in between, which writes nothing, must pass on that the frozen one was not handed over.
    const between = new RelayLease(database, 10_000);
    await between.hold();
    await between.release(true);
  }

  startRelay(database);
  await publish(null);
  await until('the tombstones to leave', async () => (await world.db.count('pin_stream.outbox_bundles')) === 0);
  if (newPeriod) expect(Math.floor((await tick()) / PERIOD)).toBe(Math.floor(frozenAt / PERIOD) + 1);
  write.release();
  thaw.resolve();
  await until('the refusal', () => logs.join().includes('INVALID_PRODUCER_EPOCH'));

  const last = new Map((await kafka.readTopic(topic)).map(({ key, value }) => [key, value]));
  expect(last).toEqual(new Map(KEYS.map((key) => [key, null])));
}
