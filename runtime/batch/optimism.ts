import type { Overview } from '../../state/overview.ts';

/** However often its assumptions fail, a pipeline tries them again after this many careful batches. */
const LONGEST_REST = 64;
/** A failure wastes several times what a success saves, so doubt doubles with one and fades slowly with the other. */
const FADING = 0.9;
/** An optimistic batch locks and reads the rows of its duplicates too, which does not pay beyond this share. */
const MOST_DUPLICATES = 0.25;

/** Says whether a pipeline's next batch is optimistic or careful, by how the last ones went. */
export class Optimism {
  #overview: Overview | undefined;
  #doubt = 0;
  #rest = 0;

  /** What the next batch may expect, or nothing if it is to be careful. */
  next(): Overview | undefined {
    if (this.#rest < 1) return this.#overview;
    this.#rest--;
    return undefined;
  }

  /** `duplicates` is the share of the batch that only Postgres knew to be handled. */
  committed(overview: Overview | undefined, duplicates: number, wasOptimistic: boolean): void {
    this.#overview = overview;
    if (duplicates > MOST_DUPLICATES) this.#rest = Math.max(this.#rest, 1);
    else if (wasOptimistic) this.#doubt *= FADING;
  }

  failed(): void {
    this.#rest = this.#doubt = Math.min(2 * this.#doubt + 1, LONGEST_REST);
  }
}
