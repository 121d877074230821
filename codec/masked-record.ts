/**
 * Records for people to read. Any topology's payload may come through here, so everything is masked except what is
 * plainly an id, an enum, a number or a time, judged by both its shape and the name of its field.
 */
import { isUtf8 } from 'node:buffer';
import { GUID } from '../core/guid.ts';
import { maskText } from '../core/mask.ts';
import type { StreamRecord } from '../core/record.ts';
import { TALENT_TENANTS } from '../identity/topics.ts';
import { parseExactly, textOf } from './json.ts';

/** Write it with `stringify` of codec/json.ts: the value may hold bigints. */
export interface ShownRecord extends Pick<StreamRecord, 'topic' | 'partition' | 'offset' | 'timestamp'> {
  readonly key: unknown;
  readonly headers: readonly (readonly [name: string, value: unknown])[];
  readonly value: unknown;
}

const MASK = '***';
const MAX_DEPTH = 20;

const TRACEPARENT = /^[\da-f]{2}-[\da-f]{32}-[\da-f]{16}-[\da-f]{2}$/;
const TIME = /^\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.]{0,13}(Z|[+-][\d:]{2,5})?$/;
const PHONE_OR_EMAIL = /^(\+?\d\*{3}\d{4}|.\*{3}@[\p{L}\d-]+)$/u;
/** As many digits as a phone or a document's number has. */
const LONG_NUMBER = /(\d[ ()._-]{0,2}){7}/;

/** These are matched against a field's path in lower snake case. */
const SECRET_FIELD = /password|passcode|secret|token|authorization|cookie|credential|api_?key/;
const PERSONAL_FIELD =
  /name|phone|mail|birth|passport|address|login|salary|gender|(^|_)(dob|born|age|sex|inn|snils|ssn|tax|card|cvv|pin|otp|zip|postal|ip|geo|location|coordinates|lat|latitude|lon|lng|longitude)(_|$)/;
const ENUM_FIELD = /(^|_)(status|type|kind|reason|scope|currency)$/;
const ID_FIELD = /(^|_)ids?$/;
const COUNTER_FIELD = /(^|_)(version|offset|sequence|timestamp|at)$/;

/** `pipeline` is the record's topic as declared. Of Talent's tenants it keeps the name, which is a company's. */
export function maskedRecord(record: StreamRecord, pipeline?: string): ShownRecord {
  const { key, headers, value } = record;
  return {
    ...positionOf(record),
    key: key && (isUtf8(key) ? maskedKey(key.toString()) : hidden(key)),
    headers: headers.map(([name, content], index) => [
      maskedName(name, index),
      content && (isUtf8(content) ? masked(content.toString(), snakeCase(name), 0) : hidden(content)),
    ]),
    value: value && maskedBody(value, pipeline),
  };
}

/** The record as it is. Bytes that are not UTF-8 become `{ base64 }`. */
export function unmaskedRecord(record: StreamRecord): ShownRecord {
  const show = (bytes: Buffer | null) =>
    bytes && (isUtf8(bytes) ? bytes.toString() : { base64: bytes.toString('base64') });
  const headers = record.headers.map(([name, content]) => [name, show(content)] as const);
  return { ...positionOf(record), key: show(record.key), headers, value: show(record.value) };
}

/** The key of a record, a waiting event or a dead letter. */
export function maskedKey(key: string | null): string | null {
  return key === null ? null : maskedText(key, 'id');
}

/** A dependency such as `company:ID` keeps its kind, and a fixed one such as `default-role` stays whole. */
export function maskedDependency(dependency: string): string {
  if (/^[a-z]+(-[a-z]+)+$/.test(dependency)) return dependency;
  const [, kind = '', id = dependency] = /^([a-z-]+:)(.*)$/s.exec(dependency) ?? [];
  return kind + maskedText(id, 'id');
}

export function withMaskedDependency<Waiting extends { dependency: string }>(waiting: Waiting): Waiting {
  return { ...waiting, dependency: maskedDependency(waiting.dependency) };
}

/** A dead letter, or the outcome of its replay, with its key and details masked. */
export function maskedLetter<Letter extends { key: string | null; details: unknown }>(letter: Letter): Letter {
  return { ...letter, key: maskedKey(letter.key), details: masked(letter.details, '', 0) };
}

function positionOf({ topic, partition, offset, timestamp }: StreamRecord) {
  return { topic, partition, offset, timestamp };
}

function hidden(bytes: Buffer): string {
  return `${MASK} (${bytes.length} bytes)`;
}

function maskedBody(bytes: Buffer, pipeline: string | undefined): unknown {
  try {
    const body = parseExactly(textOf(bytes));
    if (typeof body !== 'object') return hidden(bytes);
    const shown = masked(body, '', 0);
    return pipeline === TALENT_TENANTS && body ? Object.assign(shown as object, companyName(body)) : shown;
  } catch {
    return hidden(bytes);
  }
}

function companyName(tenant: object): Record<string, string> {
  const [field, name] = Object.entries(tenant).find(([each]) => /^name$/i.test(each)) ?? [];
  return field && typeof name === 'string' ? { [field]: maskText(name.slice(0, 256)) } : {};
}

function masked(value: unknown, path: string, depth: number): unknown {
  if (value === null || value === undefined || value === '') return value;
  if (depth > MAX_DEPTH || SECRET_FIELD.test(path)) return MASK;
  if (typeof value === 'string') return maskedText(value, path);
  if (typeof value === 'number' || typeof value === 'bigint') return isPlainNumber(String(value), path) ? value : MASK;
  if (typeof value !== 'object') return PERSONAL_FIELD.test(path) ? MASK : value;
  if (Array.isArray(value)) return value.map((item) => masked(item, path, depth + 1));
  return Object.fromEntries(
    Object.entries(value).map(([name, item], index) => [
      maskedName(name, index),
      masked(item, `${path}_${snakeCase(name)}`, depth + 1),
    ]),
  );
}

function maskedText(text: string, path: string): string {
  if (text.length > 256) return MASK;
  if (GUID.test(text) || TRACEPARENT.test(text) || isPlainText(text, path)) return text;
  return PHONE_OR_EMAIL.test(maskText(text)) ? maskText(text) : MASK;
}

function isPlainText(text: string, path: string): boolean {
  if (PERSONAL_FIELD.test(path)) return false;
  if (TIME.test(text)) return true;
  if (ENUM_FIELD.test(path)) return /^[a-z][\w.-]*$/i.test(text) && !LONG_NUMBER.test(text);
  if (ID_FIELD.test(path)) return /^[\w:-]+$/.test(text) && /\d/.test(text) && !LONG_NUMBER.test(text);
  return COUNTER_FIELD.test(path) && /^\d+$/.test(text);
}

function isPlainNumber(digits: string, path: string): boolean {
  return !PERSONAL_FIELD.test(path) && (COUNTER_FIELD.test(path) || !LONG_NUMBER.test(digits));
}

/** The keys of a map may be data too. */
function maskedName(name: string, index: number): string {
  const plain = GUID.test(name) || (/^[a-z_$][\w$-]{0,63}$/i.test(name) && !LONG_NUMBER.test(name));
  return plain ? name : `${MASK}${index + 1}`;
}

function snakeCase(name: string): string {
  return name
    .slice(0, 256)
    .replace(/(?<=[a-z\d])(?=[A-Z])|[^a-zA-Z\d]+/g, '_')
    .toLowerCase();
}
