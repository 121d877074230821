// The library's message stream cannot pause one partition, and still delivers those that were revoked.
//
// A partition is in one of these states: paused; ready; or busy, while its leader is looked up, it is in a fetch, or
// it rests after a failure. Each broker has one long poll in flight, for all of its ready partitions. A poll cannot be
// recalled, so a partition that becomes ready meanwhile goes in short polls on a second connection, until both have
// returned and one long poll covers all again.
import { backoffDelay, pause, type Backoff } from '../core/backoff.ts';
import type { Position, TopicPartition } from '../core/position.ts';
import type { Cluster } from './cluster.ts';
import { addressOf } from './connection.ts';
import { fetchPartitions } from './fetch-request.ts';
import { Reading, type FetchListener } from './reading.ts';

const POLL_MILLISECONDS = { long: 5000, short: 20 };
/** A first failure is mostly a leader that has moved, and is tried again this soon. */
const FIRST_RETRY = 100;
const LEADER_CHECK_INTERVAL = 3000;

/** The caller's hold on one partition that is being read. */
export interface Cursor {
  readonly paused: boolean;
  /** The partition's end, as last heard. */
  end: number | undefined;
  pause(): void;
  resume(): void;
  /** The listener hears nothing afterwards. */
  close(): void;
}

/** Reads partitions from their leaders until the cluster is closed. One partition's trouble delays no other. */
export class Fetcher {
  readonly #cluster: Cluster;
  readonly #backoff: Backoff;
  /** Those served longest ago come first, which gives each a turn at exceeding the fetch size. */
  readonly #cursors = new Map<Reading, Cursor>();
  readonly #busy = new Set<Reading>();
  readonly #polling = { long: new Set<string>(), short: new Set<string>() };
  #scheduled = false;

  constructor(cluster: Cluster, backoff: Backoff) {
    this.#cluster = cluster;
    this.#backoff = backoff;
    void this.#checkLeaders();
  }

  /** A leader epoch or topic id in `start` is checked against the log before any record is delivered. */
  open(start: TopicPartition & Position, listener: FetchListener): Cursor {
    const reading = new Reading(this.#cluster, start, listener);
    const cursor = {
      paused: false,
      end: undefined,
      pause: () => void (cursor.paused = true),
      resume: () => {
        if (cursor.paused) this.#schedule();
        cursor.paused = false;
      },
      close: () => void this.#cursors.delete(reading),
    };
    this.#cursors.set(reading, cursor);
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
    const isFree = (reading: Reading) => this.#cursors.get(reading)?.paused === false && !this.#busy.has(reading);
    for (const [reading, cursor] of Array.from(this.#cursors)) {
      try {
        if (reading.deliver(() => isFree(reading)) && this.#cursors.delete(reading)) this.#cursors.set(reading, cursor);
      } catch (error) {
        void this.#occupy(reading, () => this.#rest(reading, error));
      }
    }
    const ready = [...this.#cursors.keys()].filter((reading) => isFree(reading) && !reading.hasPending);
    for (const [address, readings] of Map.groupBy(ready, ({ leader }) => leader && addressOf(leader.broker))) {
      if (address === undefined) this.#locate(readings);
      else if (!this.#polling.short.has(address)) this.#poll(address, readings);
    }
  }

  #locate(readings: Reading[]): void {
    const layout = this.#cluster.layout(readings.map(({ topic }) => topic));
    for (const reading of readings) void this.#occupy(reading, async () => reading.locate(await layout));
  }

  #poll(address: string, readings: Reading[]): void {
    const lane = this.#polling.long.has(address) ? 'short' : 'long';
    const route = { broker: readings[0]!.leader!.broker, lane, hold: POLL_MILLISECONDS[lane] };
    const wanted = readings.map(({ topic, partition, position, leader }) => ({
      topic,
      partition,
      position,
      leader: leader!,
    }));
    this.#polling[lane].add(address);
    const answers = fetchPartitions(this.#cluster, route, wanted).finally(() => {
      this.#polling[lane].delete(address);
      this.#schedule();
    });
    for (const [index, reading] of readings.entries()) {
      void this.#occupy(reading, async () => {
        const [answer, cursor] = [(await answers)[index], this.#cursors.get(reading)];
        if (!cursor) return;
        if (answer?.errorCode === 0) cursor.end = answer.end;
        await reading.accept(answer);
      });
    }
  }

  async #occupy(reading: Reading, work: () => Promise<void>): Promise<void> {
    this.#busy.add(reading);
    await work().catch((error: unknown) => this.#rest(reading, error));
    this.#busy.delete(reading);
    this.#schedule();
  }

  async #rest(reading: Reading, error: unknown): Promise<void> {
    const { closed } = this.#cluster;
    if (closed.aborted || !this.#cursors.has(reading)) return;
    const failures = reading.fail(error);
    await pause(failures === 1 ? FIRST_RETRY : backoffDelay(this.#backoff, failures - 1), closed);
  }

  async #checkLeaders(): Promise<void> {
    const { closed } = this.#cluster;
    while (!closed.aborted) {
      await pause(LEADER_CHECK_INTERVAL, closed);
      const readings = [...this.#cursors.keys()];
      if (readings.length === 0) continue;
      // If no broker answers, the polls fail too, and say so.
      const layout = await this.#cluster.layout(readings.map(({ topic }) => topic)).catch(() => undefined);
      if (layout) for (const reading of readings) reading.checkLeader(layout);
    }
  }
}
