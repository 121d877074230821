import { isUtf8 } from 'node:buffer';
import type { Header } from '../../core/record.ts';
import { BadField, BARE_VALUE, fromBase64, isObject, MAX_DEPTH, NOT_JSON, NOT_UTF8, TOO_DEEP } from './piece.ts';
import type { DumpRecord, Fields, Reason } from './piece.ts';
import { fromWebConsole } from './web-consoles.ts';

/** kcat copies the four bytes of a Schema Registry id into its output as they are, UTF-8 or not. */
const FRAMED_PAYLOAD = '"payload":"\\u0000';
/** rpk, kafkactl and Kafka UI leave a tombstone's value out. Beside any other field, a missing value was lost. */
const TOMBSTONE_FIELDS = new Set(['topic', 'partition', 'offset', 'timestamp', 'key', 'headers']);
const LONG_INTEGER = /[:,[]\s*-?\d{16}/;
const ISO_TIME = /^\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(Z|[+-]\d\d:?\d\d)?$/;

/** Reads one JSON object as kcat, rpk, kaf, kafkactl, Kafka UI, Redpanda Console or AKHQ print a record. */
export function parseJsonRecord(bytes: Buffer): DumpRecord | Reason {
  const encoding = isUtf8(bytes) ? 'utf8' : 'latin1';
  const text = bytes.toString(encoding);
  let fields: Fields;
  try {
    fields = JSON.parse(text) as Fields;
  } catch {
    return NOT_JSON;
  }
  if (encoding === 'latin1' && !text.includes(FRAMED_PAYLOAD)) return NOT_UTF8;
  if (nestsDeeper(fields, MAX_DEPTH)) return TOO_DEEP;
  if (typeof fields.payload !== 'string' && typeof fields.value !== 'string' && LONG_INTEGER.test(text)) {
    fields = JSON.parse(text, keepLongIntegers) as Fields;
  }
  try {
    const named = inLowerCase(fields);
    const restated = fromWebConsole(named);
    const record = toRecord(restated ?? named, encoding);
    return restated && typeof record !== 'string' ? { ...record, mayBeUnordered: true } : record;
  } catch (error) {
    if (error instanceof BadField) return error.message;
    throw error;
  }
}

function toRecord(fields: Fields, encoding: BufferEncoding): DumpRecord | Reason {
  const { topic, partition, offset, key, key_base64, headers, headers_base64, payload_base64 } = fields;
  const value = 'payload' in fields ? fields.payload : fields.value;
  const hasValue = value !== undefined || payload_base64 !== undefined;
  const hasContext = (topic ?? partition ?? offset ?? key ?? key_base64 ?? headers ?? headers_base64) !== undefined;
  if (hasValue ? !hasContext : partition === undefined || offset === undefined) return BARE_VALUE;
  if (!hasValue && !Object.keys(fields).every((name) => TOMBSTONE_FIELDS.has(name))) {
    return 'the record has no `payload` or `value`';
  }
  if (topic != null && typeof topic !== 'string') return 'its topic is not text';

  const fromText = (content: unknown) => {
    if (content == null || Buffer.isBuffer(content)) return content ?? null;
    return Buffer.from(typeof content === 'string' ? content : JSON.stringify(content), encoding);
  };
  return {
    topic: topic || undefined,
    partition: toPosition(partition, 'partition', 2 ** 31 - 1),
    offset: toPosition(offset, 'offset', Number.MAX_SAFE_INTEGER - 1),
    timestamp: toTimestamp(fields.ts ?? fields.timestamp),
    key: key_base64 == null ? fromText(key) : fromBase64(key_base64),
    value: payload_base64 == null ? fromText(value) : fromBase64(payload_base64),
    headers: headers_base64 == null ? toHeaders(headers, fromText) : toHeaders(headers_base64, fromBase64),
  };
}

/** Headers come as a flat list of names and values, a list of `{key, value}`, or an object. */
function toHeaders(given: unknown, toBytes: (value: unknown) => Buffer | null): Header[] {
  if (given == null) return [];
  if (!isObject(given)) throw new BadField('its headers are neither a list nor an object');
  if (!Array.isArray(given)) return Object.entries(given).map(([name, value]) => [name, toBytes(value)]);
  const headers: Header[] = [];
  for (let at = 0; at < given.length; at++) {
    const item: unknown = given[at];
    const pair = isObject(item) ? inLowerCase(item) : undefined;
    if (typeof pair?.key === 'string') headers.push([pair.key, toBytes(pair.value)]);
    else if (typeof item === 'string' && ++at < given.length) headers.push([item, toBytes(given[at])]);
    else throw new BadField('its headers are not pairs of a name and a value');
  }
  return headers;
}

function toPosition(given: unknown, name: string, most: number): number | undefined {
  if (given == null) return undefined;
  const position = typeof given === 'string' && /^\d+$/.test(given) ? Number(given) : given;
  if (typeof position === 'number' && Number.isInteger(position) && position >= 0 && position <= most) return position;
  throw new BadField(`its ${name} is not a whole number from 0 to ${most}`);
}

function toTimestamp(given: unknown): number | undefined {
  if (given == null) return undefined;
  let time = typeof given === 'number' ? Math.trunc(given) : NaN;
  if (typeof given === 'string') {
    const iso = ISO_TIME.exec(given);
    if (iso) time = Date.parse(iso[1] ? given : `${given}Z`);
    else if (/^-?\d+$/.test(given)) time = Number(given);
  }
  if (!(Math.abs(time) <= 8.64e15)) throw new BadField('its timestamp is neither milliseconds nor an ISO 8601 time');
  // Kafka says "no timestamp" with -1, and Go tools with the year 1.
  return time < 0 ? undefined : time;
}

function inLowerCase(fields: Fields): Fields {
  if ('topic' in fields && 'payload' in fields) return fields;
  return Object.fromEntries(Object.entries(fields).map(([name, value]) => [name.toLowerCase(), value]));
}

function keepLongIntegers(_name: string, value: unknown, context?: { source?: string }): unknown {
  if (typeof value !== 'number' || Math.abs(value) <= Number.MAX_SAFE_INTEGER || !context?.source) return value;
  return (JSON as JSON & { rawJSON(text: string): unknown }).rawJSON(context.source);
}

function nestsDeeper(value: unknown, levels: number): boolean {
  return isObject(value) && (levels === 0 || Object.values(value).some((inner) => nestsDeeper(inner, levels - 1)));
}
