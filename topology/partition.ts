import type { Position } from '../core/position.ts';
import type { Records, StreamRecord } from '../core/record.ts';
import type { PartitionFeed } from '../sources/source.ts';
import type { ActivePipeline } from './config/config.ts';
import type { Tuning } from './config/schema.ts';
import { holdsKeyword } from './keywords.ts';
import { RecordQueue } from './record-queue.ts';

/** The records of one partition that are read but not yet handled. They stay here until their batch has committed. */
export class Partition {
  readonly feed: PartitionFeed;
  readonly pipeline: ActivePipeline;
  /** In a batch now. */
  busy = false;
  revoked = false;
  /** Outages in a row, the cause of the last, and the time before which it is not tried again. */
  outage: { failures: number; cause: string; isPostgresFull: boolean; retryAt: number } | undefined;
  /** Since when it has had records that no batch has taken. */
  readySince = 0;
  readonly #records = new RecordQueue();
  /** For each push that is not yet handled: how many records had been pushed in all, and the position after them. */
  #pushes: { readonly total: number; readonly next: Position }[] = [];
  #released = 0;
  #full = false;

  constructor(feed: PartitionFeed, pipeline: ActivePipeline) {
    this.feed = feed;
    this.pipeline = pipeline;
  }

  get length(): number {
    return this.#records.length;
  }

  /** It has records, or only a gap that its position must pass. */
  get hasWork(): boolean {
    return this.#pushes.length > 0;
  }

  get oldest(): StreamRecord | undefined {
    return this.#records.slice(0, 1)[0];
  }

  get bytes(): number {
    return this.#records.bytes;
  }

  /** Whether fetching is paused for want of room. */
  get full(): boolean {
    return this.#full;
  }

  push(records: Records, next: Position): void {
    if (!this.hasWork) this.readySince = performance.now();
    const { keywords } = this.pipeline;
    this.#records.push(keywords ? records.slice().filter((record) => holdsKeyword(record, keywords)) : records);
    this.#pushes.push({ total: this.#released + this.#records.length, next });
  }

  peek(count: number): StreamRecord[] {
    return this.#records.slice(0, count);
  }

  /** Where reading goes on once the first `count` records are handled. */
  positionAfter(count: number): Position {
    const handled = this.#released + count;
    const ended = this.#pushes.findLast(({ total }) => total === handled);
    return (
      ended?.next ?? {
        ...this.#pushes.find(({ total }) => total > handled)!.next,
        offset: this.#records.slice(count, count + 1)[0]!.offset,
      }
    );
  }

  /** The first `count` records are durably handled, and `next` is what `positionAfter` gave for them. */
  release(count: number, next: Position): void {
    this.#records.drop(count);
    this.#released += count;
    const reached = this.#pushes.findIndex((push) => push.next === next);
    this.#pushes = this.#pushes.filter(({ total }, index) => index > reached && total >= this.#released);
    if (!this.revoked) this.feed.commit(next);
  }

  /** Pauses the feed above the high mark, and resumes it at the low one. */
  regulate({ high, low }: Tuning['buffer']): void {
    const full = this.bytes > (this.#full ? low : high);
    if (full === this.#full || this.revoked) return;
    this.#full = full;
    if (full) this.feed.pause();
    else this.feed.resume();
  }
}
