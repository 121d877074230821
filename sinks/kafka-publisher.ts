// The library's producer reorders concurrent sends when it retries, and a key's events must keep their order.
import type { produceV7 } from '@platformatic/kafka';
import type { OutboundRecord } from '../core/record.ts';
import { Cluster } from '../kafka/client/cluster.ts';
import { addressOf, type KafkaConnection } from '../kafka/client/connection.ts';
import { encodeBatch, type Compression } from '../kafka/records/encode-batch.ts';
import { hasCode, KafkaError, throughMoves } from '../kafka/client/kafka-error.ts';
import type { ClusterMetadata } from '../kafka/client/metadata.ts';
import { listOffsets } from '../kafka/client/offsets.ts';
import { partitionOf, partitionOfKeyIn, type Partitioner } from '../kafka/produce/partition-of.ts';
import { PRODUCE } from '../kafka/produce/produce-request.ts';
import { BATCH_LIFETIME_MS, Sequences, type Turn } from '../kafka/produce/sequences.ts';
import { RecordTooLargeError, type OnDurable, type Publisher } from './publisher.ts';

export { partitionOf, type Partitioner };

/** Added partitions are noticed within this time. */
const METADATA_MAX_AGE = 3000;
/** The most that a request takes besides its batches, with the longest topic name, and what each batch adds. */
const OVERHEAD = { request: 320, batch: 8 };

export interface KafkaPublisherOptions {
  readonly connection: KafkaConnection;
  readonly partitioner: Partitioner;
  readonly compression?: Compression;
  /** The broker's `message.max.bytes`. Whole requests stay within it; a larger record goes alone, for the broker to judge. */
  readonly maxRecordBytes: number;
}

/** Whether a broker answered and said no, as it would to any worker. Such an error names the topic. */
export function isRefusal(error: unknown): boolean {
  return error instanceof KafkaError || error instanceof RecordTooLargeError;
}

/** What one partition still has to be sent. */
interface Queue {
  readonly partition: number;
  records: OutboundRecord[];
  batchBytes: number;
  readonly onDurable: OnDurable | undefined;
}

/** Writes with `acks=all`. A partition has one batch in flight, and gets no more after a failure: that keeps order. */
export class KafkaPublisher implements Publisher {
  readonly #options: KafkaPublisherOptions;
  readonly #cluster: Cluster;
  readonly #metadataByTopic = new Map<string, { metadata: ClusterMetadata; expires: number }>();
  readonly #sequences = new Map<string, Sequences>();

  constructor(options: KafkaPublisherOptions) {
    this.#options = options;
    this.#cluster = new Cluster(options.connection);
  }

  async send(topic: string, records: readonly OutboundRecord[], onDurable?: OnDurable, turn?: Turn): Promise<void> {
    if (records.length === 0) return;
    if (turn && this.#sequences.get(topic)?.turn !== turn) this.#sequences.set(topic, new Sequences(turn));
    const sequences = turn && this.#sequences.get(topic);
    let queues: Queue[] | undefined;
    await throughMoves(async () => {
      try {
        const metadata = await this.#metadata(topic);
        queues ??= this.#distribute(records, metadata.partitions([topic]).length, onDurable);
        await this.#sendToLeaders(topic, metadata, queues, sequences);
      } catch (error) {
        this.#metadataByTopic.delete(topic);
        throw isRefusal(error) ? error : new Error(`Cannot write to topic ${topic}`, { cause: error });
      }
    }, this.#cluster.closed);
  }

  async close(): Promise<void> {
    this.#cluster.close();
  }

  async #metadata(topic: string): Promise<ClusterMetadata> {
    const known = this.#metadataByTopic.get(topic);
    if (known && known.expires > performance.now()) return known.metadata;
    const metadata = await this.#cluster.metadata([topic]);
    this.#metadataByTopic.set(topic, { metadata, expires: performance.now() + METADATA_MAX_AGE });
    return metadata;
  }

  /** The records of one send that have no key stay together, on a partition drawn at random. */
  #distribute(records: readonly OutboundRecord[], count: number, onDurable?: OnDurable): Queue[] {
    const { partitioner, maxRecordBytes: batchBytes } = this.#options;
    const keyless = Math.floor(Math.random() * count);
    const groups = Map.groupBy(records, (record) => {
      if (record.stored) return partitionOfKeyIn(record.stored, count, partitioner);
      return record.key === null ? keyless : partitionOf(record.key, count, partitioner);
    });
    return [...groups].map(([partition, queued]) => ({ partition, records: queued, batchBytes, onDurable }));
  }

  /** Settles only when nothing is in flight any more. */
  async #sendToLeaders(
    topic: string,
    metadata: ClusterMetadata,
    queues: Queue[],
    sequences?: Sequences,
  ): Promise<void> {
    const brokerOf = ({ partition }: Queue) => metadata.leader({ topic, partition }).broker;
    const unsent = queues.filter(({ records }) => records.length > 0);
    const byLeader = [...Map.groupBy(unsent, (queue) => addressOf(brokerOf(queue))).values()];
    const results = await Promise.allSettled(byLeader.map((led) => this.#drain(topic, metadata, led, sequences)));
    for (const result of results) if (result.status === 'rejected') throw result.reason;
  }

  async #drain(topic: string, metadata: ClusterMetadata, queues: Queue[], sequences?: Sequences): Promise<void> {
    const { broker } = metadata.leader({ topic, partition: queues[0]!.partition });
    // The broker gives up on its replicas before we give up on the broker, so that its reason reaches us.
    const timeout = Math.ceil(this.#options.connection.requestTimeout * 0.8);
    while (queues.some(({ records }) => records.length > 0)) {
      const route = { broker, lane: `produce ${topic}`, deadline: Date.now() + BATCH_LIFETIME_MS };
      await sequences?.renew(queues.map(({ partition }) => partition));
      const batches = nextBatches(queues, this.#options, sequences);
      const isDropped = sequences && (await this.#watchForDrops(topic, metadata, batches, sequences));
      for (const { partition, stamp } of batches) sequences?.sent(partition, stamp!);
      const { responses } = await this.#cluster.call(route, PRODUCE, topic, batches, timeout);
      const codes = new Map(
        responses[0]?.partitionResponses.map((answer) => [
          answer.index,
          answer.errorCode || (isDropped?.(answer) ? 'DUPLICATE_SEQUENCE_NUMBER' : 0),
        ]),
      );
      let failure: Error | undefined;
      for (const { queue, partition, count, bytes, stamp } of batches) {
        const code = codes.get(partition) ?? 'UNKNOWN_SERVER_ERROR';
        if (code === 0) {
          sequences?.stored(partition, stamp!, count);
          if (stamp?.isFence) continue;
          queue.onDurable?.(queue.records.slice(0, count));
          queue.records = queue.records.slice(count);
          continue;
        }
        const refusal = new KafkaError(code, `topic ${topic}, partition ${partition}`);
        if (!hasCode(refusal, 'MESSAGE_TOO_LARGE', 'RECORD_LIST_TOO_LARGE')) {
          failure ??= refusal;
          continue;
        }
        sequences?.refused(partition, stamp!);
        if (count === 1) failure ??= new RecordTooLargeError(topic, queue.records[0]!);
        else queue.batchBytes = bytes.length / 2;
      }
      if (failure) throw failure;
    }
  }

  /**
   * Two relays may come to one epoch. The broker then takes a first batch for a repeat of the other's: it drops it, and
   * answers with that one's offset and time. Other answers have a time only under `LogAppendTime`, where the offset must tell.
   */
  async #watchForDrops(topic: string, metadata: ClusterMetadata, batches: readonly Batch[], sequences: Sequences) {
    const { usesCreateTime } = sequences;
    const firsts = batches.flatMap(({ partition, stamp }) => (stamp!.sequence === 0 ? { topic, partition } : []));
    const ends = usesCreateTime ? [] : await listOffsets(this.#cluster, metadata, firsts, 'end');
    return ({ index, baseOffset, logAppendTimeMs }: produceV7.ProduceResponsePartition) => {
      sequences.usesCreateTime = logAppendTimeMs < 0;
      if (sequences.usesCreateTime) return false;
      return usesCreateTime || ends.some(({ partition, offset }) => partition === index && baseOffset < offset);
    };
  }
}

type Batch = ReturnType<typeof nextBatches>[number];

/** The batches of one request: the head of each queue, as far as they fit. */
function nextBatches(queues: Queue[], { maxRecordBytes, compression }: KafkaPublisherOptions, sequences?: Sequences) {
  const batches = [];
  let room = maxRecordBytes - OVERHEAD.request;
  for (const queue of queues) {
    if (queue.records.length === 0) continue;
    room -= OVERHEAD.batch;
    const stamp = sequences?.next(queue.partition);
    const maxBytes = stamp?.isFence ? 0 : Math.min(queue.batchBytes, room);
    const batch = encodeBatch(queue.records, maxBytes, Date.now(), compression, stamp);
    room -= batch.bytes.length;
    if (room < 0 && batches.length > 0) break;
    batches.push({ queue, partition: queue.partition, stamp, ...batch });
  }
  return batches;
}
