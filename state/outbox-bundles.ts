/**
 * A batch's events for one topic are stored together, as the lines of a bundle. A row each would be a third of
 * Postgres's work, and the dead rows would slow the relay until the next vacuum.
 */
import type { OutboundRecord } from '../core/record.ts';
import { fromBase64, packHeaders, toBase64, unpackHeaders } from './stored-record.ts';

/** An event for the outbox. `headers` and `payload` are JSON, with no tab or line break. */
export interface OutboxEvent {
  readonly topic: string;
  readonly key: string;
  readonly headers: string;
  /** Null for a tombstone. */
  readonly payload: string | null;
  readonly urgent?: boolean;
}

export interface Bundle {
  readonly dead_letter: boolean;
  readonly topic: string;
  readonly events: number;
  readonly lines: string;
  /** The keys of its urgent events, as JSON, one a line. */
  readonly urgent_keys: string | null;
}

interface OpenBundle {
  readonly lines: string[];
  readonly urgentKeys: string[];
  length: number;
}

/** A bundle is closed once it has this many characters. */
const BUNDLE_LENGTH = 100_000;

/** Packs events as they come: one long text is far less work for the garbage collector than their many pieces. */
export class Bundler {
  readonly #closed: Bundle[] = [];
  readonly #open = new Map<string, OpenBundle>();

  add({ topic, key, headers, payload, urgent }: OutboxEvent): void {
    if (payload === null) return this.#addTombstone(topic, key.toWellFormed(), headers, urgent);
    const line = `${JSON.stringify(key.toWellFormed())}\t${headers}\t${payload}`;
    const open = this.#open.get(topic) ?? { lines: [], urgentKeys: [], length: 0 };
    if (urgent) open.urgentKeys.push(JSON.stringify(key.toWellFormed()));
    if (open.lines.push(line) === 1) this.#open.set(topic, open);
    open.length += line.length;
    if (open.length >= BUNDLE_LENGTH) this.#close(topic, open);
  }

  /** All that was added, in order within each topic. */
  finish(): Bundle[] {
    for (const [topic, open] of this.#open) this.#close(topic, open);
    return this.#closed;
  }

  /**
   * An event's line cannot say "no value" to a relay of an older version, which would send the text. A dead letter's
   * can, so a tombstone takes that form. The two fields after it tell it apart, and serve the view `outbox`.
   */
  #addTombstone(topic: string, key: string, headers: string, urgent = false): void {
    const before = this.#open.get(topic);
    if (before) this.#close(topic, before);
    const bundle = deadLetterBundle(topic, { key, value: null, headers: JSON.parse(headers) as [string, string][] });
    const lines = [bundle.lines, JSON.stringify(key), headers].join('\t');
    this.#closed.push({ ...bundle, lines, urgent_keys: urgent ? JSON.stringify(key) : null });
  }

  #close(topic: string, { lines, urgentKeys }: OpenBundle): void {
    this.#open.delete(topic);
    this.#closed.push({
      dead_letter: false,
      topic,
      events: lines.length,
      lines: lines.join('\n'),
      urgent_keys: urgentKeys.join('\n') || null,
    });
  }
}

/** A dead letter may hold any bytes, so its key, value and header values are base64. */
export function deadLetterBundle(topic: string, { key, value, headers }: OutboundRecord): Bundle {
  const lines = [JSON.stringify(toBase64(key)), packHeaders(headers), JSON.stringify(toBase64(value))].join('\t');
  return { dead_letter: true, topic, events: 1, lines, urgent_keys: null };
}

/** An event as the relay sends it. */
export interface UnsentRecord extends OutboundRecord {
  readonly bundle: string;
  readonly line: string;
  readonly deadLetter: boolean;
}

export function unbundle(bundle: string, deadLetter: boolean, lines: string): UnsentRecord[] {
  if (!deadLetter) return lines.split('\n').map((line) => new UnsentEvent(bundle, line));
  const [key = '', headers = '', value = '', tombstoneKey] = lines.split('\t');
  const bytes = (json: string) => fromBase64(JSON.parse(json) as string | null);
  const content = { key: bytes(key), value: bytes(value), headers: unpackHeaders(headers) };
  return [{ bundle, line: lines, deadLetter: tombstoneKey === undefined, ...content }];
}

/** Its parts are read from the line when they are needed, so that they are garbage before the broker has answered. */
class UnsentEvent implements UnsentRecord {
  readonly bundle: string;
  readonly line: string;
  readonly deadLetter = false;
  readonly key: string;
  readonly #keyEnd: number;
  readonly #headersEnd: number;

  constructor(bundle: string, line: string) {
    this.bundle = bundle;
    this.line = line;
    this.#keyEnd = line.indexOf('\t');
    this.#headersEnd = line.indexOf('\t', this.#keyEnd + 1);
    this.key = JSON.parse(line.slice(0, this.#keyEnd)) as string;
  }

  get headers(): [string, string][] {
    return JSON.parse(this.line.slice(this.#keyEnd + 1, this.#headersEnd)) as [string, string][];
  }

  get value(): string {
    return this.line.slice(this.#headersEnd + 1);
  }
}
