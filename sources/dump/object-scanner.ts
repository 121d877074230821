import { MAX_DEPTH } from './piece.ts';

const NEWLINE = 0x0a;
const SPACE = 0x20;
const QUOTE = 0x22;
const COMMA = 0x2c;
const COLON = 0x3a;
const OPEN_ARRAY = 0x5b;
const BACKSLASH = 0x5c;
const CLOSE_ARRAY = 0x5d;
const OPEN_OBJECT = 0x7b;
const CLOSE_OBJECT = 0x7d;

/**
 * Finds where one JSON object ends, over any number of chunks and without holding it. It notices an object that was
 * cut short by what follows the cut: a line break inside a string, or a `{` where no value may stand.
 */
export class ObjectScanner {
  state: 'open' | 'closed' | 'cut' = 'open';
  tooDeep = false;
  readonly #containers: number[] = [];
  #depth = 0;
  #inString = false;
  #escaped = false;
  #previous = COLON;

  /** Returns the index after the last byte that belongs to the object. */
  scan(bytes: Buffer, from: number): number {
    for (let at = from; at < bytes.length; at++) {
      const byte = bytes[at]!;
      if (this.#inString) {
        if (byte === NEWLINE) return this.#end('cut', at);
        if (this.#escaped) this.#escaped = false;
        else if (byte === BACKSLASH) this.#escaped = true;
        else if (byte === QUOTE) this.#inString = false;
      } else if (byte > SPACE) {
        if (byte === QUOTE) this.#inString = true;
        else if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) {
          if (!this.#expectsValue()) return this.#end('cut', at);
          if (this.#depth < MAX_DEPTH) this.#containers[this.#depth] = byte;
          else this.tooDeep = true;
          this.#depth++;
        } else if ((byte === CLOSE_OBJECT || byte === CLOSE_ARRAY) && --this.#depth === 0) {
          return this.#end('closed', at + 1);
        }
        this.#previous = byte;
      }
    }
    return bytes.length;
  }

  #expectsValue(): boolean {
    if (this.#previous === COMMA) return this.#containers[this.#depth - 1] !== OPEN_OBJECT;
    return this.#previous === COLON || this.#previous === OPEN_ARRAY;
  }

  #end(state: 'closed' | 'cut', at: number): number {
    this.state = state;
    return at;
  }
}
