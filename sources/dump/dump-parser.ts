import { ByteWindow } from './byte-window.ts';
import { parseConsoleRecord } from './console-record.ts';
import { CUT_SHORT, MAX_RECORD_BYTES, NOT_JSON, TOO_DEEP, TOO_LARGE, type Piece } from './piece.ts';
import { parseJsonRecord } from './json-record.ts';
import { ObjectScanner } from './object-scanner.ts';

/** A step of the parser. It yields when it has to wait for more bytes. */
type Step<Result = void> = Generator<void, Result, void>;

const code = (character: string) => character.charCodeAt(0);
const codes = (characters: string) => new Set<number | undefined>(Buffer.from(characters));

const OPEN_OBJECT = code('{');
const OPEN_ARRAY = code('[');
const CLOSE_ARRAY = code(']');
const RETURN = code('\r');
const BETWEEN_RECORDS = codes(' \t\r\n,');
const INDENT = codes(' \t');
const INSIDE_VALUE = codes(' \t}]');
const INSIDE_RECORD = codes('"}]\r\n');
const BYTE_ORDER_MARK = Buffer.from('\uFEFF');
/** Tells an array of records from a log line such as `[2026-03-01 12:00:00] WARN`. */
const ARRAY_OF_RECORDS = /^\[\s*([{\]]|$)/;
const LOOK_AHEAD = 64;
const LONGEST_QUICK_LINE = 64 * 1024;

/**
 * Cuts a dump's bytes into pieces, holding one record at most. Between records it passes over white space and the
 * punctuation of an array. A `{` begins a JSON record; anything else is a line of `kafka-console-consumer`, or junk.
 * After a broken JSON record it goes on at the next line that is not indented deeper than that record was.
 */
export class DumpParser {
  readonly #window = new ByteWindow();
  readonly #steps = this.#parse();
  #pieces: Piece[] = [];
  #inArray = false;

  /** The line that the parser has reached. */
  get line(): number {
    return this.#window.line;
  }

  /** Returns the pieces that this chunk completes. */
  push(chunk: Buffer): Piece[] {
    this.#window.append(chunk);
    return this.#advance();
  }

  end(): Piece[] {
    this.#window.ended = true;
    return this.#advance();
  }

  #advance(): Piece[] {
    this.#pieces = [];
    this.#steps.next();
    return this.#pieces;
  }

  *#parse(): Step {
    const window = this.#window;
    let lastIsWhole = true;
    for (;;) {
      while (window.length < LOOK_AHEAD && !window.ended) yield;
      const first = window.at(0);
      if (first === undefined) break;
      if (first === OPEN_OBJECT) lastIsWhole = this.#wholeLine() || (yield* this.#object());
      else if (BETWEEN_RECORDS.has(first)) window.consume(1);
      else if (first === CLOSE_ARRAY || (first === OPEN_ARRAY && this.#opensArray())) {
        this.#inArray = first === OPEN_ARRAY;
        window.consume(1);
      } else if (window.peek(3).equals(BYTE_ORDER_MARK)) window.start += 3;
      else yield* this.#textLine();
    }
    if (this.#inArray && lastIsWhole) this.#pieces.push({ line: window.line, content: 'the array is cut short' });
  }

  #opensArray(): boolean {
    return ARRAY_OF_RECORDS.test(this.#window.peek(LOOK_AHEAD).toString('latin1'));
  }

  /** The fast path: a record that is a line of its own needs no scanning. */
  #wholeLine(): boolean {
    const window = this.#window;
    const length = window.column === 0 && !this.#inArray ? window.lineBreak() : -1;
    if (length <= 2 || length > LONGEST_QUICK_LINE) return false;
    const content = parseJsonRecord(window.peek(length));
    if (content === NOT_JSON) return false;
    this.#pieces.push({ line: window.line, content });
    window.consumeLine(length);
    return true;
  }

  /** Returns whether the object came to its end. */
  *#object(): Step<boolean> {
    const window = this.#window;
    const { line, column } = window;
    const scanner = new ObjectScanner();
    let length = 0;
    let refused = false;
    for (;;) {
      length = scanner.scan(window.bytes, window.start + length) - window.start;
      if (!refused && (scanner.tooDeep || length > MAX_RECORD_BYTES)) {
        this.#pieces.push({ line, content: scanner.tooDeep ? TOO_DEEP : TOO_LARGE });
        refused = true;
      }
      if (scanner.state !== 'open' || window.ended) break;
      // The rest of a refused record is scanned, to find its end, but not kept.
      if (refused && length > MAX_RECORD_BYTES) {
        window.consume(length);
        length = 0;
      }
      yield;
    }
    const closed = scanner.state === 'closed';
    if (!refused) this.#pieces.push({ line, content: closed ? parseJsonRecord(window.peek(length)) : CUT_SHORT });
    if (closed) window.consume(length);
    else yield* this.#skipBrokenRecord(column);
    return closed;
  }

  *#skipBrokenRecord(column: number): Step {
    const window = this.#window;
    for (;;) {
      yield* this.#skipLine();
      while (window.length < LOOK_AHEAD && !window.ended) yield;
      let indent = 0;
      while (INDENT.has(window.at(indent))) indent++;
      const first = window.at(indent);
      if (window.length === 0 || (first === CLOSE_ARRAY && indent < column)) return;
      if (indent <= column && !INSIDE_RECORD.has(first)) return;
    }
  }

  *#skipLine(): Step {
    const window = this.#window;
    while (window.lineBreak() < 0) {
      window.consume(window.length);
      if (window.ended) return;
      yield;
    }
    window.consumeLine(window.lineBreak());
  }

  *#textLine(): Step {
    const window = this.#window;
    const { line } = window;
    let length = yield* this.#lineEnd(0);
    // The console consumer prints an indented value as it is, over several lines.
    if (window.at(this.#withoutReturn(length) - 1) === OPEN_OBJECT) {
      while (length <= MAX_RECORD_BYTES) {
        while (window.length <= length + 1 && !window.ended) yield;
        if (!INSIDE_VALUE.has(window.at(length + 1))) break;
        length = yield* this.#lineEnd(length + 1);
      }
    }
    let content = length > MAX_RECORD_BYTES ? TOO_LARGE : parseConsoleRecord(window.peek(this.#withoutReturn(length)));
    // The tool ends every record with a line break, but an editor may have dropped the last.
    if (typeof content !== 'string' && length === window.length && !isWhole(content)) content = CUT_SHORT;
    this.#pieces.push({ line, content });
    window.consume(length);
    yield* this.#skipLine();
  }

  /** Waits for the end of the line that `from` is in, or until the record is over the limit. */
  *#lineEnd(from: number): Step<number> {
    const window = this.#window;
    for (let searched = from; ;) {
      const found = window.lineBreak(searched);
      if (found >= 0) return found;
      searched = window.length;
      if (window.ended || searched > MAX_RECORD_BYTES) return searched;
      yield;
    }
  }

  #withoutReturn(length: number): number {
    return this.#window.at(length - 1) === RETURN ? length - 1 : length;
  }
}

function isWhole({ value }: { value: Buffer | null }): boolean {
  if (value === null) return true;
  const start = value.indexOf(OPEN_OBJECT, value[0] === 0 ? 5 : 0);
  const scanner = new ObjectScanner();
  if (start >= 0) scanner.scan(value, start);
  return scanner.state === 'closed';
}
