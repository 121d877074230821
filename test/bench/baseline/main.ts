// The consumer that a competent team writes by hand: kafkajs's `eachMessage` on six partitions at once, one transaction
// for each event, a log line, and a batching relay. It shares the worker's rules, contracts and tables. It handles the
// benchmark's input, in which every event applies, and ends on anything that would be a dead letter.
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import type { EachMessagePayload, TopicPartitionOffset } from 'kafkajs';
import pg from 'pg';
import { destination, pino } from 'pino';
import { z } from 'zod';
import { builtInTopologies } from '../../../identity/topologies.ts';
import { loadConfig } from '../../../topology/config/config-file.ts';
import { talentSyncOptions } from '../../../identity/talent-sync/options.ts';
import { TALENT_TENANTS, TALENT_USERS } from '../../../identity/topics.ts';
import { kafkaClient } from '../../services/kafka-client.ts';
import { createHandlers, type Handler } from './handlers.ts';
import { startRelay } from './relay.ts';

const PARTITIONS_AT_ONCE = 6;
const COMMIT_EVERY_MS = 1000;
const MISSING_COMPANY_RETRY_MS = 20;

const config = await loadConfig(
  parseArgs({ options: { config: { type: 'string' } } }).values.config,
  builtInTopologies,
);
const { name: topology, group } = config.topologies.find(({ name }) => name === 'talent-sync')!;
const logger = pino(
  { base: { topology }, formatters: { level: (level) => ({ level }) } },
  destination({ fd: 2, sync: false, minLength: 4096, periodicFlush: 50 }),
);
pg.types.setTypeParser(pg.types.builtins.INT8, BigInt);
const pool = new pg.Pool({
  connectionString: process.env.DATABASE_URL,
  max: 2 * PARTITIONS_AT_ONCE,
  idleTimeoutMillis: 0,
  // A plan made while the tables are empty must still use their indexes.
  options: '-c enable_seqscan=off -c jit=off',
});
const kafka = kafkaClient(process.env.KAFKA_BROKERS!);
const relay = await startRelay(kafka, process.env.DATABASE_URL!);
const handlers = await createHandlers(pool, z.object(talentSyncOptions).parse({}), config.topicName);

async function handle(handler: Handler, { topic, partition, message }: EachMessagePayload): Promise<void> {
  const client = await pool.connect();
  for (;;) {
    await client.query('BEGIN');
    const result = await handler(client, message);
    await client.query(result ? 'COMMIT' : 'ROLLBACK');
    if (result) {
      client.release();
      relay.nudge();
      return logger.info({ topic, partition, offset: Number(message.offset), ...result }, result.outcome);
    }
    await sleep(MISSING_COMPANY_RETRY_MS);
  }
}

function fail(error: Error): never {
  logger.error({ err: error.message }, 'cannot go on');
  process.exit(1);
}

const handlerOf = new Map([
  [config.topicName(TALENT_TENANTS), handlers.tenant],
  [config.topicName(TALENT_USERS), handlers.user],
]);
const handled = new Map<string, TopicPartitionOffset>();
const consumer = kafka.consumer({ groupId: group, maxWaitTimeInMs: 500 });
consumer.on(consumer.events.GROUP_JOIN, () => logger.info('Joined the group'));
await consumer.subscribe({ topics: [...handlerOf.keys()], fromBeginning: true });
await consumer.run({
  // kafkajs's own commit would follow every fetch, which at a low rate is every event.
  autoCommit: false,
  // Six of each topic, so that users who wait for their company cannot crowd it out.
  partitionsConsumedConcurrently: 2 * PARTITIONS_AT_ONCE,
  async eachMessage(payload) {
    const { topic, partition, message } = payload;
    await handle(handlerOf.get(topic)!, payload).catch(fail);
    handled.set(`${partition} ${topic}`, { topic, partition, offset: String(Number(message.offset) + 1) });
  },
});
setInterval(() => {
  if (handled.size > 0) consumer.commitOffsets([...handled.values()]).catch(fail);
  handled.clear();
}, COMMIT_EVERY_MS);
process.on('SIGTERM', () => void consumer.disconnect().finally(() => process.exit(0)));
process.on('SIGINT', () => {});
