/** A repeatable stream of chances: the same seed gives the same. */
export class Random {
  readonly #seed: number;
  #drawn = 0;

  constructor(seed: number) {
    this.#seed = seed;
  }

  /** A well-mixed 32-bit number for each pair. For one `seed`, no two indexes below 2^32 give the same. */
  static hash(this: void, seed: number, index: number): number {
    let bits = (Math.imul(index, 0x9e3779b1) + seed) | 0;
    bits = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b);
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return (bits ^ (bits >>> 16)) >>> 0;
  }

  /** From 0 up to, but not including, 1. */
  fraction(): number {
    return Random.hash(this.#seed, this.#drawn++) / 2 ** 32;
  }

  below(limit: number): number {
    return Math.floor(this.fraction() * limit);
  }

  chance(share: number): boolean {
    return this.fraction() < share;
  }

  pick<Item>(items: readonly Item[]): Item {
    return items[this.below(items.length)]!;
  }
}
