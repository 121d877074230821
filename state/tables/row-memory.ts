import { Doubt } from '../../core/doubt.ts';
import { TextStore } from '../../core/text-store.ts';

/** A memory that fills up before it has known half of the keys rests for this many times as many keys. */
const REST_FACTOR = 16;

/**
 * The rows of one table that a pipeline last wrote, as Postgres returned them, within one epoch of the database. Nothing
 * in it has to be true: each row names its version, and a batch that uses it checks that.
 */
export class RowMemory {
  /** That a key which it does not know has no row. */
  readonly knowsAll = new Doubt();
  readonly #capacity: number;
  #rows: TextStore | undefined;
  #stamp: string | null = null;
  /** Since it was last empty: how many rows were written, and how many were recalled. */
  #written = 0;
  #recalled = 0;
  #rest = 0;

  constructor(capacity: number) {
    this.#capacity = capacity;
    // The table may have rows from before.
    this.knowsAll.failed();
  }

  /** Whether it serves a batch of so many keys, on the table as `stamp` defines it. */
  serves(stamp: string | null, keys: number): boolean {
    if (stamp !== this.#stamp) this.clear();
    this.#stamp = stamp;
    this.#rest = Math.max(0, this.#rest - keys);
    return this.#rest === 0;
  }

  recall(key: string): string | undefined {
    const row = this.#rows?.get(key);
    if (row !== undefined) this.#recalled++;
    return row;
  }

  remember(stamp: string | null, key: string, row: string): void {
    if (stamp !== this.#stamp || this.#rest > 0) return;
    this.#written++;
    if ((this.#rows ??= new TextStore(this.#capacity)).set(key, row)) return;
    if (this.#recalled < this.#written / 2) [this.#rest, this.#rows] = [REST_FACTOR * this.#written, undefined];
    this.clear();
  }

  forget(key: string): void {
    this.#rows?.delete(key);
  }

  clear(): void {
    if (this.#written > 0) this.knowsAll.failed();
    this.#rows?.clear();
    [this.#written, this.#recalled] = [0, 0];
  }
}

/** What one batch gets. Only an optimistic one may be told to `trust`; the others keep the memory up to date. */
export interface MemoryUse {
  readonly rows: RowMemory;
  readonly trust: boolean;
}
