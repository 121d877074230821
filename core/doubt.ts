/** However often an assumption fails, it is tried again after this many turns. */
const LONGEST_REST = 64;
/** A failure wastes several times what a success saves, so doubt doubles with one and fades slowly with the other. */
const FADING = 0.9;

/** Keeps an assumption that often fails from being made often. */
export class Doubt {
  #level = 0;
  #rest = 0;

  /** Whether to make the assumption this time. */
  allows(): boolean {
    if (this.#rest >= 1) this.#rest--;
    else this.#level *= FADING;
    return this.#rest < 1;
  }

  failed(): void {
    this.#level = Math.min(2 * this.#level + 1, LONGEST_REST);
    this.#rest = this.#level + 1;
  }
}
