// The library's message stream cannot pause one partition, and still delivers those that were revoked.
//
// A partition is in one of these states: paused; ready; or busy, while its leader is looked up, it is in a fetch, or
// it rests after a failure. Each broker has one long poll in flight, for all of its ready partitions. A poll cannot be
// recalled, so a partition that becomes ready meanwhile goes in short polls on a second connection, until both have
// returned and one long poll covers all again.
import { backoffDelay, pause, type Backoff } from '../core/backoff.ts';
import type { Cluster } from './cluster.ts';
import { addressOf } from './connection.ts';
import { isCode, KafkaError, throwIfRefused } from './kafka-error.ts';
import type { Leader } from './layout.ts';
import { listOffsets, partitionKey, type PartitionOffset } from './offsets.ts';
import type { StreamRecord } from '../core/record.ts';
import { decodeBatches, type Chunk } from './decode-batches.ts';
import { fetchPartitions, PARTITION_FETCH_BYTES, type FetchedPartition } from './fetch-request.ts';

const POLL_MILLISECONDS = { long: 5000, short: 20 };
/** A first failure is mostly a leader that has moved, and is tried again this soon. */
const FIRST_RETRY = 100;

export interface FetchListener {
  records(records: StreamRecord[], nextOffset: number): void;
  /** `offset` is not in the log, so reading goes on at `earliest`. */
  outOfRange(offset: number, earliest: number): void;
  /** The partition has failed `failures` times in a row, and will be tried again. */
  failed(error: unknown, failures: number): void;
  recovered?(): void;
}

/** The reading position in one partition. */
export interface Cursor {
  readonly paused: boolean;
  /** The partition's end, as last heard. */
  end: number | undefined;
  pause(): void;
  resume(): void;
  /** The listener hears nothing afterwards. */
  close(): void;
}

interface Reading {
  readonly topic: string;
  readonly partition: number;
  readonly listener: FetchListener;
  readonly cursor: Cursor;
  offset: number;
  leader?: Leader;
  /** Fetched, and not yet delivered. */
  chunks?: Iterator<Chunk, undefined>;
  busy: boolean;
  failures: number;
}

/** Reads partitions from their leaders until the cluster is closed. One partition's trouble delays no other. */
export class Fetcher {
  readonly #cluster: Cluster;
  readonly #backoff: Backoff;
  /** Those served longest ago come first, which gives each a turn at exceeding the fetch size. */
  readonly #readings = new Set<Reading>();
  readonly #polling = { long: new Set<string>(), short: new Set<string>() };
  #scheduled = false;

  constructor(cluster: Cluster, backoff: Backoff) {
    this.#cluster = cluster;
    this.#backoff = backoff;
  }

  open({ topic, partition, offset }: PartitionOffset, listener: FetchListener): Cursor {
    const cursor = {
      paused: false,
      end: undefined,
      pause: () => void (cursor.paused = true),
      resume: () => {
        if (cursor.paused) this.#schedule();
        cursor.paused = false;
      },
      close: () => void this.#readings.delete(reading),
    };
    const reading: Reading = { topic, partition, offset, listener, cursor, busy: false, failures: 0 };
    this.#readings.add(reading);
    this.#schedule();
    return cursor;
  }

  #schedule(): void {
    if (this.#scheduled) return;
    this.#scheduled = true;
    setImmediate(() => {
      this.#scheduled = false;
      if (!this.#cluster.closed.aborted) this.#dispatch();
    });
  }

  #dispatch(): void {
    for (const reading of this.#readings) this.#deliver(reading);
    const ready = [...this.#readings].filter(({ busy, cursor, chunks }) => !busy && !cursor.paused && !chunks);
    for (const [address, readings] of Map.groupBy(ready, ({ leader }) => leader && addressOf(leader.broker))) {
      if (address === undefined) this.#locate(readings);
      else if (!this.#polling.short.has(address)) this.#poll(address, readings);
    }
  }

  #locate(readings: Reading[]): void {
    const layout = this.#cluster.layout(readings.map(({ topic }) => topic));
    for (const reading of readings) {
      void this.#occupy(reading, async () => void (reading.leader = (await layout).leader(reading)));
    }
  }

  #poll(address: string, readings: Reading[]): void {
    const lane = this.#polling.long.has(address) ? 'short' : 'long';
    const route = { broker: readings[0]!.leader!.broker, lane, hold: POLL_MILLISECONDS[lane] };
    const wanted = readings.map(({ topic, partition, offset, leader }) => ({ topic, partition, offset, ...leader! }));
    this.#polling[lane].add(address);
    const answers = fetchPartitions(this.#cluster, route, wanted).finally(() => {
      this.#polling[lane].delete(address);
      this.#schedule();
    });
    for (const reading of readings) {
      void this.#occupy(reading, async () => this.#accept(reading, (await answers).get(partitionKey(reading))));
    }
  }

  async #occupy(reading: Reading, work: () => Promise<void>): Promise<void> {
    reading.busy = true;
    await work().catch((error: unknown) => this.#rest(reading, error));
    reading.busy = false;
    this.#schedule();
  }

  async #accept(reading: Reading, answer: FetchedPartition | undefined): Promise<void> {
    if (!this.#readings.has(reading)) return;
    const subject = `topic ${reading.topic}, partition ${reading.partition}`;
    if (!answer) throw new KafkaError('UNKNOWN_SERVER_ERROR', subject, 'the broker left it out of its answer');
    if (isCode(answer.errorCode, 'OFFSET_OUT_OF_RANGE')) return this.#rewind(reading, subject);
    throwIfRefused(answer.errorCode, subject);
    reading.cursor.end = answer.end;
    if (answer.batches.length === 0) return this.#succeed(reading);
    reading.chunks = decodeBatches(reading, answer.batches, answer.aborted, PARTITION_FETCH_BYTES);
  }

  async #rewind(reading: Reading, subject: string): Promise<void> {
    const layout = await this.#cluster.layout([reading.topic]);
    const { offset: earliest } = (await listOffsets(this.#cluster, layout, [reading], 'earliest'))[0]!;
    if (earliest === reading.offset) throw new KafkaError('OFFSET_OUT_OF_RANGE', subject);
    if (!this.#readings.has(reading)) return;
    reading.listener.outOfRange(reading.offset, earliest);
    reading.chunks = [{ records: [], nextOffset: earliest }].values();
  }

  #deliver(reading: Reading): void {
    try {
      while (reading.chunks && !reading.cursor.paused && this.#readings.has(reading)) {
        const chunk = reading.chunks.next().value;
        if (!chunk) return void (reading.chunks = undefined);
        this.#succeed(reading);
        reading.listener.records(chunk.records, chunk.nextOffset);
        reading.offset = chunk.nextOffset;
        if (this.#readings.delete(reading)) this.#readings.add(reading);
      }
    } catch (error) {
      void this.#occupy(reading, () => this.#rest(reading, error));
    }
  }

  #succeed(reading: Reading): void {
    if (reading.failures > 0) reading.listener.recovered?.();
    reading.failures = 0;
  }

  async #rest(reading: Reading, error: unknown): Promise<void> {
    const { closed } = this.#cluster;
    if (closed.aborted || !this.#readings.has(reading)) return;
    reading.leader = reading.chunks = undefined;
    const failures = ++reading.failures;
    reading.listener.failed(error, failures);
    await pause(failures === 1 ? FIRST_RETRY : backoffDelay(this.#backoff, failures - 1), closed);
  }
}
