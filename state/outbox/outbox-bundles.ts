/**
 * A batch's events for one topic are stored together, as the lines of a bundle. A row each would be a third of
 * Postgres's work, and the dead rows would slow the relay until the next vacuum.
 */
import type { OutboundRecord, StoredContent } from '../../core/record.ts';
import { escaped } from '../../core/postgres/stored-json.ts';
import { fromBase64, packHeaders, toBase64, unpackHeaders } from '../stored-record.ts';

/** An event for the outbox. Its texts `headers` and `payload` are JSON, with no tab or line break. */
export interface OutboxEvent {
  readonly topic: string;
  readonly key: string;
  readonly headers: string;
  /** Null for a tombstone. */
  readonly payload: string | Buffer | null;
  readonly urgent?: boolean;
}

export interface Bundle {
  readonly dead_letter: boolean;
  readonly topic: string;
  readonly events: number;
  /** As UTF-8. */
  readonly lines: Buffer;
  /** The keys of its urgent events, as JSON, one a line. */
  readonly urgent_keys: string | null;
}

interface OpenBundle {
  bytes: Buffer;
  readonly urgentKeys: string[];
  events: number;
  length: number;
}

/** A bundle is closed once it has this many bytes. */
const BUNDLE_LENGTH = 120_000;
const FIRST_CAPACITY = 2 ** 14;
/** In a line, a payload of bytes is base64 after this, which begins no JSON. A tombstone's is empty. */
const BYTES = 'base64:';
const TAB = 9;
const NEW_LINE = 10;
const BACKSLASH = 0x5c;

/** Packs events as they come: their bytes are far less work for the garbage collector than their many pieces. */
export class Bundler {
  readonly #closed: Bundle[] = [];
  readonly #open = new Map<string, OpenBundle>();

  add({ topic, key, headers, payload: given, urgent }: OutboxEvent): void {
    const payload = Buffer.isBuffer(given) ? BYTES + given.toString('base64') : (given ?? '');
    const quotedKey = `"${escaped(key.toWellFormed())}"`;
    const head = `${quotedKey}\t${headers}\t`;
    let open = this.#open.get(topic);
    if (!open) {
      open = { bytes: Buffer.allocUnsafe(FIRST_CAPACITY), urgentKeys: [], events: 0, length: 0 };
      this.#open.set(topic, open);
    }
    // A UTF-16 unit takes at most 3 bytes of UTF-8.
    const needed = open.length + 3 * (head.length + payload.length) + 1;
    if (needed > open.bytes.length) {
      const larger = Buffer.allocUnsafe(Math.max(needed, BUNDLE_LENGTH + FIRST_CAPACITY / 2));
      open.bytes.copy(larger, 0, 0, open.length);
      open.bytes = larger;
    }
    if (open.events++ > 0) open.bytes[open.length++] = NEW_LINE;
    // Apart, because ASCII alone is written several times as fast.
    open.length += open.bytes.write(head, open.length);
    open.length += open.bytes.write(payload, open.length);
    if (urgent) open.urgentKeys.push(quotedKey);
    if (open.length >= BUNDLE_LENGTH) this.#close(topic, open);
  }

  /** All that was added, in order within each topic. */
  finish(): Bundle[] {
    for (const [topic, open] of this.#open) this.#close(topic, open);
    return this.#closed;
  }

  #close(topic: string, { bytes, length, events, urgentKeys }: OpenBundle): void {
    this.#open.delete(topic);
    this.#closed.push({
      dead_letter: false,
      topic,
      events,
      lines: bytes.subarray(0, length),
      urgent_keys: urgentKeys.join('\n') || null,
    });
  }
}

/** A dead letter may hold any bytes, so its key, value and header values are base64. */
export function deadLetterBundle(topic: string, { key, value, headers }: OutboundRecord): Bundle {
  const lines = [JSON.stringify(toBase64(key)), packHeaders(headers), JSON.stringify(toBase64(value))].join('\t');
  return { dead_letter: true, topic, events: 1, lines: Buffer.from(lines), urgent_keys: null };
}

/** An event as the relay sends it. */
export interface UnsentRecord extends OutboundRecord {
  /** The `BUNDLE` of its row. */
  readonly bundle: string;
  readonly line: string;
  readonly deadLetter: boolean;
}

export function unbundle(bundle: string, deadLetter: boolean, lines: Buffer): UnsentRecord[] {
  if (deadLetter) return [unsentLetter(bundle, lines.toString())];
  const events: UnsentRecord[] = [];
  for (let start = 0; start < lines.length;) {
    const found = lines.indexOf(NEW_LINE, start);
    const end = found < 0 ? lines.length : found;
    events.push(new UnsentEvent(bundle, lines, start, end));
    start = end + 1;
  }
  return events;
}

function unsentLetter(bundle: string, line: string): UnsentRecord {
  const [key = '', headers = '', value = ''] = line.split('\t');
  const bytes = (json: string) => fromBase64(JSON.parse(json) as string | null);
  const content = { key: bytes(key), value: bytes(value), headers: unpackHeaders(headers) };
  return { bundle, line, deadLetter: true, ...content };
}

/** Its parts are read from the line when they are needed, so that they are garbage before the broker has answered. */
class UnsentEvent implements UnsentRecord, StoredContent {
  readonly bundle: string;
  readonly bytes: Buffer;
  readonly keyStart: number;
  readonly keyEnd: number;
  readonly valueStart: number;
  readonly end: number;
  readonly #hasEscapes: boolean;

  constructor(bundle: string, lines: Buffer, start: number, end: number) {
    let tab = start;
    let hasEscapes = false;
    for (; tab < end && lines[tab] !== TAB; tab++) hasEscapes ||= lines[tab] === BACKSLASH;
    this.bundle = bundle;
    this.bytes = lines;
    this.keyStart = start + 1;
    this.keyEnd = tab - 1;
    this.valueStart = lines.indexOf(TAB, tab + 1) + 1;
    this.end = end;
    this.#hasEscapes = hasEscapes;
  }

  get deadLetter(): boolean {
    return false;
  }

  get headersStart(): number {
    return this.keyEnd + 2;
  }

  get line(): string {
    return this.bytes.toString('utf8', this.keyStart - 1, this.end);
  }

  get key(): string {
    const key = this.bytes.toString('utf8', this.keyStart, this.keyEnd);
    return this.#hasEscapes ? (JSON.parse(`"${key}"`) as string) : key;
  }

  get headers(): [string, string][] {
    return JSON.parse(this.bytes.toString('utf8', this.headersStart, this.valueStart - 1)) as [string, string][];
  }

  get value(): string | Buffer | null {
    const text = this.bytes.toString('utf8', this.valueStart, this.end);
    return text.startsWith(BYTES) ? Buffer.from(text.slice(BYTES.length), 'base64') : text || null;
  }

  get stored(): StoredContent | undefined {
    const isJson = this.valueStart < this.end && this.bytes[this.valueStart] !== BYTES.charCodeAt(0);
    return isJson && !this.#hasEscapes ? this : undefined;
  }
}
