/** A well-mixed 32-bit number for each pair. For one `seed`, no two indexes below 2^32 give the same. */
export function hash(seed: number, index: number): number {
  let bits = (Math.imul(index, 0x9e3779b1) + seed) | 0;
  bits = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b);
  bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
  return (bits ^ (bits >>> 16)) >>> 0;
}

const HEX_BYTES = Array.from({ length: 256 }, (_, byte) => byte.toString(16).padStart(2, '0'));
const hex16 = (bits: number) => HEX_BYTES[(bits >>> 8) & 0xff]! + HEX_BYTES[bits & 0xff]!;

/** A version 7 UUID of the time given. Its last 32 bits differ for each index of a seed. */
export function uuidAt(time: number, seed: number, index: number): string {
  const last = hash(seed, index);
  const middle = hash(~seed, last);
  const when = `${hex16(time / 2 ** 32)}${hex16(time / 2 ** 16)}-${hex16(time)}`;
  const marked = `${hex16(0x7000 | (middle >>> 20))}-${hex16(0x8000 | (hash(middle, 1) >>> 18))}`;
  return `${when}-${marked}-${hex16(middle)}${hex16(last >>> 16)}${hex16(last)}`;
}

/** A repeatable stream of chances. */
export class Random {
  readonly #seed: number;
  #drawn = 0;

  constructor(seed: number) {
    this.#seed = seed;
  }

  /** From 0 up to, but not including, 1. */
  fraction(): number {
    return hash(this.#seed, this.#drawn++) / 2 ** 32;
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
