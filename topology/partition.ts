import { recordBytes, type StreamRecord } from '../core/record.ts';
import type { PartitionFeed } from '../sources/source.ts';
import type { ActivePipeline } from './config/config.ts';
import type { Tuning } from './config/schema.ts';

/** What a buffered record costs in memory beyond its bytes, roughly. */
const RECORD_OVERHEAD_BYTES = 512;
const weight = (record: StreamRecord) => recordBytes(record) + RECORD_OVERHEAD_BYTES;

/** The records of one partition that are read but not yet handled. They stay here until their batch has committed. */
export class Partition {
  readonly feed: PartitionFeed;
  readonly pipeline: ActivePipeline;
  /** In a batch now. */
  busy = false;
  revoked = false;
  /** Outages in a row, the cause of the last, and the time before which it is not tried again. */
  outage: { failures: number; cause: string; retryAt: number } | undefined;
  /** Since when it has had records that no batch has taken. */
  readySince = 0;
  readonly #records: StreamRecord[] = [];
  #bytes = 0;
  #nextOffset = 0;
  #full = false;

  constructor(feed: PartitionFeed, pipeline: ActivePipeline) {
    this.feed = feed;
    this.pipeline = pipeline;
  }

  get length(): number {
    return this.#records.length;
  }

  get oldest(): StreamRecord | undefined {
    return this.#records[0];
  }

  get bytes(): number {
    return this.#bytes;
  }

  /** Whether fetching is paused for want of room. */
  get full(): boolean {
    return this.#full;
  }

  push(records: readonly StreamRecord[], nextOffset: number): void {
    if (this.#records.length === 0) this.readySince = performance.now();
    for (const record of records) {
      this.#records.push(record);
      this.#bytes += weight(record);
    }
    this.#nextOffset = nextOffset;
    if (this.#records.length === 0) this.feed.commit(nextOffset);
  }

  peek(count: number): StreamRecord[] {
    return this.#records.slice(0, count);
  }

  /** The first `count` records are durably handled. */
  release(count: number): void {
    for (const record of this.#records.splice(0, count)) this.#bytes -= weight(record);
    if (!this.revoked) this.feed.commit(this.oldest?.offset ?? this.#nextOffset);
  }

  /** Pauses the feed above the high mark, and resumes it at the low one. */
  regulate({ high, low }: Tuning['buffer']): void {
    const full = this.#bytes > (this.#full ? low : high);
    if (full === this.#full || this.revoked) return;
    this.#full = full;
    if (full) this.feed.pause();
    else this.feed.resume();
  }
}
