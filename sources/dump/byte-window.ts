const NEWLINE = 0x0a;

/** The part of a dump that has arrived and is not yet consumed. Its memory is reused: copy what must outlive `append`. */
export class ByteWindow {
  /** Unconsumed bytes run from `start` to the end of `bytes`. */
  bytes: Buffer = Buffer.alloc(0);
  start = 0;
  /** The line and column of `start`, from 1 and 0. */
  line = 1;
  column = 0;
  /** Nothing more will arrive. */
  ended = false;
  #memory = Buffer.alloc(0);

  get length(): number {
    return this.bytes.length - this.start;
  }

  append(chunk: Buffer): void {
    let end = this.bytes.length;
    if (end + chunk.length > this.#memory.length) {
      const needed = 2 * (this.length + chunk.length);
      if (needed > this.#memory.length) this.#memory = Buffer.allocUnsafe(needed);
      end = this.bytes.copy(this.#memory, 0, this.start);
      this.start = 0;
    }
    this.bytes = this.#memory.subarray(0, end + chunk.copy(this.#memory, end));
  }

  /** The byte `index` places after the start, if it has arrived. */
  at(index: number): number | undefined {
    return this.bytes[this.start + index];
  }

  peek(length: number): Buffer {
    return this.bytes.subarray(this.start, this.start + length);
  }

  /** How far from the start the first line break at or after `from` is, or -1. */
  lineBreak(from = 0): number {
    const found = this.bytes.indexOf(NEWLINE, this.start + from);
    return found < 0 ? -1 : found - this.start;
  }

  consume(length: number): void {
    const consumed = this.peek(length);
    this.column += length;
    for (let at = consumed.indexOf(NEWLINE); at >= 0; at = consumed.indexOf(NEWLINE, at + 1)) {
      this.line++;
      this.column = length - at - 1;
    }
    this.start += length;
  }

  /** Consumes the rest of a line, given where its line break is. */
  consumeLine(lineBreak: number): void {
    this.start += lineBreak + 1;
    this.line++;
    this.column = 0;
  }
}
