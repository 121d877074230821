/** Before each entry: the room that it has, and the length that it uses. */
const HEADER_BYTES = 4;
export const LONGEST_ENTRY = 2 ** 14;
/** An entry may grow by this much and keep its place. */
const SLACK_BYTES = 8;
const BYTES_PER_SLOT = 96;
const FULLEST = 0.75;
/** Keys that were chosen to collide cost no more than this many probes. They are not kept. */
const MOST_PROBES = 256;

/**
 * Texts by key, in a fixed number of bytes outside the heap: in a `Map`, the garbage collector would walk them all twice
 * a second, and keep as much room again. It keeps only a key's hashes, so a text must itself say whose it is.
 */
export class TextStore {
  readonly #bytes: Buffer;
  /** Open addressing. Each slot has the place of its entry or 0, and two hashes of its key. */
  readonly #slots: Int32Array;
  /** Of the key that was last looked for. */
  readonly #hashes = new Int32Array(2);
  #end = HEADER_BYTES;
  #count = 0;

  /** `capacity` is for the texts. Their index takes an eighth more. */
  constructor(capacity: number) {
    const size = Math.floor(Math.min(capacity, 2 ** 30));
    this.#bytes = Buffer.allocUnsafeSlow(size);
    this.#slots = new Int32Array(3 * Math.ceil(size / BYTES_PER_SLOT));
  }

  get(key: string): string | undefined {
    const place = this.#slots[this.#slotOf(key)];
    const length = place && this.#bytes.readUInt16LE(place - 2);
    return length ? this.#bytes.toString('utf8', place, place + length) : undefined;
  }

  /** Returns false, and keeps nothing under the key, if it is full. A very long text is not kept either. */
  set(key: string, text: string): boolean {
    const length = Buffer.byteLength(text);
    const slot = this.#slotOf(key);
    let place = this.#slots[slot];
    if (!place || length > this.#bytes.readUInt16LE(place - HEADER_BYTES)) {
      if (place) this.#bytes.writeUInt16LE(0, place - 2);
      if (length > LONGEST_ENTRY || slot < 0) return true;
      const room = length + SLACK_BYTES;
      if (this.#end + room > this.#bytes.length || this.#count >= (FULLEST * this.#slots.length) / 3) return false;
      if (!place) this.#count++;
      place = this.#slots[slot] = this.#end;
      this.#end += room + HEADER_BYTES;
      this.#slots.set(this.#hashes, slot + 1);
      this.#bytes.writeUInt16LE(room, place - HEADER_BYTES);
    }
    this.#bytes.writeUInt16LE(this.#bytes.write(text, place), place - 2);
    return true;
  }

  delete(key: string): void {
    const place = this.#slots[this.#slotOf(key)];
    if (place) this.#bytes.writeUInt16LE(0, place - 2);
  }

  clear(): void {
    this.#slots.fill(0);
    [this.#end, this.#count] = [HEADER_BYTES, 0];
  }

  /** The key's slot, or the free one that it would take, or -1. */
  #slotOf(key: string): number {
    // FNV-1a, and the same with another multiplier.
    let first = 0x811c9dc5 | 0;
    let second = first;
    for (let index = 0; index < key.length; index++) {
      const code = key.charCodeAt(index);
      first = Math.imul(first ^ code, 0x01000193);
      second = Math.imul(second ^ code, 0x5bd1e995);
    }
    this.#hashes[0] = first;
    this.#hashes[1] = second;
    const slots = this.#slots;
    let slot = 3 * ((first >>> 1) % (slots.length / 3));
    for (let probes = 0; probes < MOST_PROBES; probes++, slot = (slot + 3) % slots.length)
      if (slots[slot] === 0 || (slots[slot + 1] === first && slots[slot + 2] === second)) return slot;
    return -1;
  }
}
