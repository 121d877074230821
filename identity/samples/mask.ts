import { isUtf8 } from 'node:buffer';
import { randomBytes } from 'node:crypto';
import { parsePhoneNumberWithError, type CountryCode } from 'libphonenumber-js/max';
import type { StreamRecord } from '../../index.ts';
import { toE164 } from '../talent-sync/phone.ts';
import { keyedBytes, scramble } from './scramble.ts';

export interface MaskOptions {
  /** The region of phones without a country code, as the worker has it. */
  readonly region?: CountryCode | undefined;
  /** More headers and properties that hold metadata, such as an envelope's event type. */
  readonly keep?: readonly string[] | undefined;
  /** Random by default, and never stored: with it, trying every phone would undo the mask. */
  readonly secret?: Buffer | undefined;
}

/** Names of properties and headers, in lower case and without punctuation, whose one-word values are kept. */
const TECHNICAL =
  /^(ce)?((message|event|correlation|causation|aggregate)?id|\w*(type|status|version|reason)|kind|rolecode|\w+edat|time|timestamp|ts|traceparent)$/;
const DEAD_LETTER_HEADER = /^x-(dlq-(reason|error-code)|source-topic|original-(offset|partition))$/i;
const ONE_WORD = /^\s*[\p{L}\d_.:+/-]*(, [\w.]+(, \w+=[\w.]+)*)?\s*$/u;
const GUID = /^\s*\{?[\da-f]{8}(-?[\da-f]{4}){3}-?[\da-f]{12}\}?\s*$/i;
const EVENT_TYPE = /^([\w.+]+Event(, [\w.]+(, \w+=[\w.]+)*)?|pin\.[a-z.-]+)$/;
const TIME = /^\d{4}-\d\d-\d\dT\d\d:\d\d[\d:.]*(Z|[+-][\d:]+)?$/;
const PHONE = /phone|mobile|^tel$/;
const TOP_LEVEL_DOMAIN = /(?<=@[^@\s]{1,255})\.(\p{L}{2,3}|example|xn--p1ai)\s*$/iu;
const DATA_AS_NAME = /@|\d{7}|[^ -~]/;
const JSON_TOKEN = /("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?|-?\d[\d.eE+-]*|\}/g;
const BYTE_ORDER_MARK = /^\uFEFF/;
const FRAMING_BYTES = 5;

/**
 * Replaces the personal data in records. Nobody knows what an unknown property holds, so all text is replaced unless
 * it is known to be safe: Guids, times, and the values of ids, types, statuses and versions. Equal values stay equal,
 * distinct ones distinct, valid ones valid and invalid ones invalid, so a masked dump replays to the same outcomes.
 */
export class Mask {
  readonly #secret: Buffer;
  readonly #region: CountryCode;
  readonly #keep: ReadonlySet<string>;

  constructor({ secret = randomBytes(32), region = 'RU', keep = [] }: MaskOptions = {}) {
    this.#secret = secret;
    this.#region = region;
    this.#keep = new Set(keep.map(plainName));
  }

  record(record: StreamRecord): StreamRecord {
    return {
      ...record,
      key: this.#bytes('', record.key),
      value: record.value && this.#value(record.value),
      headers: record.headers.map(([name, value]) => [
        name,
        DEAD_LETTER_HEADER.test(name) ? value : this.#bytes(name, value),
      ]),
    };
  }

  #bytes(name: string, bytes: Buffer | null): Buffer | null {
    if (bytes === null) return null;
    return isUtf8(bytes) ? Buffer.from(this.#text(plainName(name), bytes.toString())) : this.#noise(bytes);
  }

  #value(bytes: Buffer): Buffer {
    const framing = bytes.subarray(0, bytes[0] === 0 ? FRAMING_BYTES : 0);
    const body = bytes.subarray(framing.length);
    const masked = isUtf8(body) ? this.#json(body.toString()) : undefined;
    return masked === undefined ? this.#noise(bytes) : Buffer.concat([framing, Buffer.from(masked)]);
  }

  /** Stands in for what cannot be decoded: as long as the original, and no more decodable. */
  #noise(bytes: Buffer): Buffer {
    return keyedBytes(this.#secret, bytes, bytes.length).fill(0xff, 0, Math.min(1, bytes.length));
  }

  /** Replaces tokens in place, so that layout, repeated properties and long integers stay as they are. */
  #json(text: string): string | undefined {
    try {
      JSON.parse(text.replace(BYTE_ORDER_MARK, ''));
    } catch {
      return undefined;
    }
    let name = '';
    return text.replace(JSON_TOKEN, (token, quoted?: string, colon?: string) => {
      if (token === '}') name = '';
      if (quoted === undefined) return token === '}' ? token : this.#number(name, token);
      const content = JSON.parse(quoted) as string;
      if (colon === undefined) {
        const masked = this.#text(name, content);
        return masked === content ? token : JSON.stringify(masked);
      }
      name = plainName(content);
      const isData = DATA_AS_NAME.test(content) && !GUID.test(content);
      return isData ? JSON.stringify(scramble(this.#secret, content)) + colon : token;
    });
  }

  /** A long number may be a phone or a taxpayer's id. */
  #number(name: string, token: string): string {
    return this.#isTechnical(name)
      ? token
      : token.replace(/(?<=^-?\d)\d{6,}/, (digits) => scramble(this.#secret, digits));
  }

  #text(name: string, text: string): string {
    if (GUID.test(text) || EVENT_TYPE.test(text)) return text;
    if (PHONE.test(name) && !this.#isTechnical(name)) return this.#phone(text);
    if (this.#isTechnical(name) ? ONE_WORD.test(text) : TIME.test(text) && !/birth|dob/.test(name)) return text;
    // An envelope may carry its payload as a string.
    const embedded = /^\s*[{[]/.test(text) ? this.#json(text) : undefined;
    if (embedded !== undefined) return embedded;
    const [domain = ''] = TOP_LEVEL_DOMAIN.exec(text) ?? [];
    return scramble(this.#secret, text.slice(0, text.length - domain.length)) + domain;
  }

  /** A cipher applied again and again must come back to the kind it started in, and it stays one-to-one there. */
  #phone(typed: string): string {
    const valid = toE164(typed, this.#region);
    if (valid === null) {
      let masked = typed;
      do masked = scramble(this.#secret, masked);
      while (toE164(masked, this.#region) !== null);
      return masked;
    }
    const phone = parsePhoneNumberWithError(valid);
    // The country and the first digit stay, so that a mobile number is still one, and the search is short.
    const prefix = `+${phone.countryCallingCode}${phone.nationalNumber[0]}`;
    let rest = phone.nationalNumber.slice(1);
    do rest = scramble(this.#secret, rest, prefix);
    while (toE164(prefix + rest, this.#region) !== prefix + rest);
    return prefix + rest;
  }

  #isTechnical(name: string): boolean {
    return TECHNICAL.test(name) || (name !== '' && this.#keep.has(name));
  }
}

function plainName(name: string): string {
  return name.toLowerCase().replace(/[^a-z\d]/g, '');
}
