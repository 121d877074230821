import type { Header } from '../../core/record.ts';

/** The most that one record may take up in a dump. */
export const MAX_RECORD_BYTES = 32 * 1024 * 1024;
/** How deep a record's objects and arrays may nest. A payload given as a string is not looked into. */
export const MAX_DEPTH = 64;

/** A record as a dump gives it: tools differ in what they say of its position. */
export interface DumpRecord {
  readonly topic: string | undefined;
  readonly partition: number | undefined;
  readonly offset: number | undefined;
  readonly timestamp: number | undefined;
  readonly key: Buffer | null;
  readonly value: Buffer | null;
  readonly headers: readonly Header[];
  /** A web console exports what it shows, which may be the newest record first. */
  readonly mayBeUnordered?: boolean;
}

/** Why a piece of a dump is no record. It never quotes the piece, which may hold personal data. */
export type Reason = string;

/** What begins on one line of a dump: a record, or something that is none. */
export interface Piece {
  readonly line: number;
  readonly content: DumpRecord | Reason;
}

/** A record as a JSON object. */
export type Fields = Record<string, unknown>;

/** Its message is a `Reason`. */
export class BadField extends Error {}

export function isObject(value: unknown): value is Fields {
  return typeof value === 'object' && value !== null;
}

export function fromBase64(content: unknown, field = '_base64'): Buffer | null {
  if (content == null) return null;
  if (typeof content === 'string' && /^[\w+/-]*={0,2}$/.test(content)) return Buffer.from(content, 'base64');
  throw new BadField(`a \`${field}\` field is not base64`);
}

export const CUT_SHORT = 'the record is cut short';
export const NOT_JSON = 'the record is not valid JSON';
export const NOT_A_RECORD = 'the line is not a record in any known form of dump';
export const NOT_UTF8 = 'the record is not UTF-8; save the dump as UTF-8, or make it with the `dump` command';
export const TOO_LARGE = `the record is over the limit of ${MAX_RECORD_BYTES / 1024 / 1024} MiB`;
export const TOO_DEEP = `the record is nested deeper than the limit of ${MAX_DEPTH} levels`;
export const BARE_VALUE =
  'a value without its headers; dump the topic again with `kcat -C -J -e` or the `dump` command, which keep them';
