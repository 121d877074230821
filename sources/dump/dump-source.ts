import type { StreamRecord } from '../../core/record.ts';
import type { AssignPartition, PartitionFeed, PartitionReader, Source } from '../source.ts';

/** Delivers dumps as if they were partitions. A file can only be read in order, so one paused feed holds up all. */
export class DumpSource implements Source {
  readonly #outcome = Promise.withResolvers<void>();
  /** Resolves when every record has been pushed, or on `stop`. Rejects with the error of the reader or of `assign`. */
  readonly finished: Promise<void> = this.#outcome.promise;
  readonly #chunks: AsyncIterable<StreamRecord[]>;
  readonly #readers = new Map<string, PartitionReader>();
  readonly #paused = new Set<PartitionFeed>();
  #wake = () => {};
  #stopped = false;

  constructor(chunks: AsyncIterable<StreamRecord[]>) {
    this.#chunks = chunks;
    // The owner may await `finished` only after it has failed.
    this.finished.catch(() => {});
  }

  start(assign: AssignPartition): void {
    this.#deliver(assign).then(this.#outcome.resolve, this.#outcome.reject);
  }

  /** Does not wait for a read in progress, which on a silent pipe would never end. */
  stop(): Promise<void> {
    this.#stopped = true;
    this.#wake();
    for (const reader of this.#readers.values()) reader.revoke();
    this.#readers.clear();
    this.#outcome.resolve();
    return Promise.resolve();
  }

  async #deliver(assign: AssignPartition): Promise<void> {
    for await (const chunk of this.#chunks) {
      if (this.#stopped) return;
      // All of a chunk's partitions are assigned first, so that nothing of it is pushed when one is refused.
      const byReader = Map.groupBy(chunk, (record) => this.#readerOf(record, assign));
      for (const [reader, records] of byReader) {
        if (!this.#stopped) reader.push(records, { offset: records.at(-1)!.offset + 1 });
      }
      while (this.#paused.size > 0 && !this.#stopped) await new Promise<void>((wake) => (this.#wake = wake));
      if (this.#stopped) return;
    }
  }

  #readerOf({ topic, partition }: StreamRecord, assign: AssignPartition): PartitionReader {
    const name = `${partition}:${topic}`;
    let reader = this.#readers.get(name);
    if (!reader) this.#readers.set(name, (reader = assign(this.#feed(topic, partition))));
    return reader;
  }

  #feed(topic: string, partition: number): PartitionFeed {
    const feed: PartitionFeed = {
      topic,
      partition,
      pause: () => void this.#paused.add(feed),
      resume: () => {
        this.#paused.delete(feed);
        this.#wake();
      },
      commit() {},
      lag: () => undefined,
    };
    return feed;
  }
}
