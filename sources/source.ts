import type { StreamRecord } from '../core/record.ts';

/** A source's side of one partition, from its assignment until it is revoked. */
export interface PartitionFeed {
  readonly topic: string;
  readonly partition: number;
  /** Asks for no more records. Those already on their way may still be pushed. */
  pause(): void;
  resume(): void;
  /** Everything below `offset` is durably handled. Never blocks or throws; does nothing once revoked. */
  commit(offset: number): void;
  /** Offsets between the last `commit` and the partition's end, if known. */
  lag(): number | undefined;
}

/** The reader's side of one partition. */
export interface PartitionReader {
  /**
   * Records in the partition's order. `nextOffset` is where reading goes on: it passes gaps and transaction
   * markers, so `records` may be empty.
   */
  push(records: readonly StreamRecord[], nextOffset: number): void;
  /** The partition belongs to someone else now. Nothing is pushed afterwards. */
  revoke(): void;
}

/** Called for each partition that a source gains. A new feed is not paused. */
export type AssignPartition = (feed: PartitionFeed) => PartitionReader;

/** Kafka partitions or dump files. */
export interface Source {
  /** Starts to deliver, in the background. */
  start(assign: AssignPartition): void;
  /** Sends the commits that are still due, then lets go of every partition. */
  stop(): Promise<void>;
}
