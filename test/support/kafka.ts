import { randomBytes } from 'node:crypto';
import kafkajs, { type KafkaConfig, type KafkaMessage, type Message } from 'kafkajs';
import { kafkaClient } from '../services/kafka-client.ts';
import { sharedUrl } from '../services/service.ts';
import { until } from './until.ts';

type TopicRecord = ReturnType<typeof toRecord>;
/** By partition. */
export type Offsets = Record<number, number>;

/** A name for a topic, a group or a prefix that no other test uses. */
export function uniqueName(prefix = 'test'): string {
  return `${prefix}-${randomBytes(5).toString('hex')}`;
}

function toRecord(topic: string, partition: number, message: KafkaMessage) {
  return {
    topic,
    partition,
    offset: Number(message.offset),
    timestamp: Number(message.timestamp),
    key: message.key?.toString() ?? null,
    value: message.value?.toString() ?? null,
    headers: Object.fromEntries(Object.entries(message.headers ?? {}).map(([name, v]) => [name, v?.toString()])),
    /** Key, value and headers as bytes. */
    raw: message,
  };
}

/** Connects kafkajs to the shared broker, or to those given. Call `close` when done. */
export async function connectKafka(brokers = sharedUrl('kafka'), config: Partial<KafkaConfig> = {}) {
  const client = kafkaClient(brokers, config);
  const admin = client.admin();
  const producer = client.producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner });
  await Promise.all([admin.connect(), producer.connect()]);
  const created = new Set<string>();

  async function createTopics(
    names: string[],
    { partitions = 6, replicas = 1, config = {} as Record<string, string> } = {},
  ): Promise<void> {
    const configEntries = Object.entries(config).map(([name, value]) => ({ name, value }));
    const shape = { numPartitions: partitions, replicationFactor: replicas, configEntries };
    await admin.createTopics({ topics: names.map((topic) => ({ topic, ...shape })), waitForLeaders: false });
    for (const name of names) {
      created.add(name);
      await until(`the leaders of ${name}`, () => admin.fetchTopicOffsets(name));
    }
  }

  /** Creates a topic of a new name, and resolves to that name. */
  async function newTopic(options?: Parameters<typeof createTopics>[1]): Promise<string> {
    const topic = uniqueName();
    await createTopics([topic], options);
    return topic;
  }

  /** Sends in order, partitioning by key as Java does. A plain object or array as a value goes as JSON. */
  async function produce(topic: string, records: (Omit<Message, 'value'> & { value: unknown })[]): Promise<void> {
    const messages = records.map(({ value, ...rest }) => ({
      ...rest,
      value: value === null || typeof value === 'string' || Buffer.isBuffer(value) ? value : JSON.stringify(value),
    }));
    // kafkajs does not split a batch that is over the broker's limit.
    let chunk: Message[] = [];
    let bytes = 0;
    for (const message of messages) {
      const size = Buffer.byteLength(message.value ?? '') + 300;
      if (chunk.length > 0 && bytes + size > 500_000) {
        await producer.send({ topic, messages: chunk });
        [chunk, bytes] = [[], 0];
      }
      chunk.push(message);
      bytes += size;
    }
    if (chunk.length > 0) await producer.send({ topic, messages: chunk });
  }

  /** Every committed record that the topic holds now, by partition and then offset. */
  function readTopic(topic: string): Promise<TopicRecord[]> {
    // kafkajs gives up when the coordinator is still loading, as it is on a broker that has just started.
    return until(`a read of ${topic}`, () => readOnce(topic));
  }

  async function readOnce(topic: string): Promise<TopicRecord[]> {
    const filled = (await admin.fetchTopicOffsets(topic)).filter(({ low, high }) => low !== high);
    const unread = new Map(filled.map(({ partition, high }) => [partition, Number(high)]));
    const records: TopicRecord[] = [];
    if (unread.size === 0) return records;

    const consumer = client.consumer({
      groupId: uniqueName('reader'),
      maxWaitTimeInMs: 50,
      retry: { restartOnFailure: async () => false },
    });
    try {
      await consumer.subscribe({ topic, fromBeginning: true });
      await new Promise<void>((resolve, reject) => {
        consumer.on(consumer.events.CRASH, ({ payload }) => reject(payload.error));
        // Also fires for a batch of only transaction markers or aborted records, which `eachBatch` never sees.
        consumer.on(consumer.events.END_BATCH_PROCESS, ({ payload: { partition, lastOffset } }) => {
          if (Number(lastOffset) + 1 >= (unread.get(partition) ?? 0)) unread.delete(partition);
          if (unread.size === 0) resolve();
        });
        const eachBatch = async ({ batch }: kafkajs.EachBatchPayload) => {
          for (const message of batch.messages) records.push(toRecord(topic, batch.partition, message));
        };
        consumer.run({ autoCommit: false, eachBatch }).catch(reject);
      });
    } finally {
      await consumer.disconnect();
    }
    return records.sort((a, b) => a.partition - b.partition || a.offset - b.offset);
  }

  /** The next offset of each partition that has ever had a record: what a group that has caught up has committed. */
  async function endOffsets(topic: string): Promise<Offsets> {
    return positive(await admin.fetchTopicOffsets(topic));
  }

  /** Leaves out partitions on which the group has not moved. */
  async function committedOffsets(groupId: string, topic: string): Promise<Offsets> {
    const [result] = await admin.fetchOffsets({ groupId, topics: [topic] });
    return positive(result?.partitions ?? []);
  }

  /** Pass `keepTopics` when the broker is about to be removed anyway, or is down. */
  async function close({ keepTopics = false } = {}): Promise<void> {
    try {
      const topics =
        keepTopics || created.size === 0 ? [] : (await admin.listTopics()).filter((name) => created.has(name));
      if (topics.length > 0) await admin.deleteTopics({ topics, timeout: 30_000 });
    } finally {
      await Promise.all([admin.disconnect(), producer.disconnect()]);
    }
  }

  return {
    brokers,
    client,
    admin,
    producer,
    createTopics,
    newTopic,
    produce,
    readTopic,
    endOffsets,
    committedOffsets,
    close,
  };
}

function positive(rows: { partition: number; offset: string }[]): Offsets {
  return Object.fromEntries(rows.filter((row) => Number(row.offset) > 0).map((row) => [row.partition, +row.offset]));
}
