/** A field's value as the text that Postgres reads for its column. */
import { hasFields, stringify } from '../../codec/json/json.ts';
import { logicalType } from '../../codec/values/logical-types.ts';
import { zonedTime } from '../../core/postgres/stored-time.ts';
import { arrayElement } from '../../core/postgres/stored-values.ts';
import type { FoundColumn } from '../../state/tables/catalog.ts';
import type { MirrorOptions } from './options.ts';
import { lacksFields, scaleOf, wouldRound } from './rounding.ts';

/** The value has several readings. The message goes on from "The field x", and names the cure. */
export class Unsure extends Error {}
/** The value has no reading for its column. */
export class Unfit extends Error {}

export interface Origin {
  readonly isDebezium: boolean;
  /** The field's type, if the record has a schema. `decode` has then spelled out the logical types. */
  readonly type: string | undefined;
  readonly connector: NonNullable<MirrorOptions['connector']>;
}

type Reader = (value: unknown, column: FoundColumn, origin: Origin) => string;

const BASE64 = /^[\w+/-]*={0,2}$/;
const HEX = /^([\da-f]{2})+$/;
const LOCAL_TIME = /^(-?infinity|\d{4,}-\d\d-\d\d([T ]\d\d:\d\d[\d:.]*)?( BC)?)$/;
const DAY_MS = 86_400_000;
const YEAR_10000_MS = Date.UTC(10_000, 0);

const isBase64 = (text: string) => text.length % 4 === 0 && BASE64.test(text);
const isNumber = (value: unknown) => typeof value === 'number' || typeof value === 'bigint' || value instanceof Number;
/** Debezium has written it, and no schema says how. */
const isRaw = ({ isDebezium, type }: Origin) => isDebezium && type === undefined;
const decoded = (name: string, stored: string, value: unknown, parameters = {}) =>
  logicalType(name, stored, parameters)!.read(value);

function unfit(expected: string): never {
  throw new Unfit(`is not ${expected}`);
}

function unsure(what: string, setting: keyof Origin['connector'], value: string): never {
  throw new Unsure(
    `is ${what}, and has no schema: set the connector's ${setting}=${value} or its converter's schemas.enable=true. ` +
      `For records that are written already, give mirror() { connector: { '${setting}': … } }`,
  );
}

function scalar(value: unknown): string {
  if (typeof value === 'string') return value;
  if (!isNumber(value) && typeof value !== 'boolean') unfit('a text, a number or a boolean');
  return Object.is(value, -0) ? '-0' : String(value);
}

const decimal: Reader = (value, column, origin) => {
  if (hasFields(value) && 'scale' in value) return decoded('io.debezium.data.VariableScaleDecimal', 'struct', value);
  const mode = origin.connector['decimal.handling.mode'];
  if (typeof value !== 'string' || !isRaw(origin) || mode === 'string' || !isBase64(value) || value === 'Infinity')
    return scalar(value);
  const scale = scaleOf(column);
  if (mode === 'precise' && scale !== undefined) return decoded('decimal', 'bytes', value, { scale });
  return unsure('a decimal that may be in base64', 'decimal.handling.mode', 'string');
};

/** Debezium counts milliseconds for a column with up to three decimals, and else microseconds. */
function unitOf(
  count: unknown,
  mostMilliseconds: number,
  { base, modifier }: FoundColumn,
  origin: Origin,
): 'Micro' | '' {
  const [mode, size] = [origin.connector['time.precision.mode'], Math.abs(Number(count))];
  if (mode === 'connect') return '';
  if (mode === 'adaptive_time_microseconds' && base === 'time') return 'Micro';
  const isCoarse = modifier >= 0 && modifier <= 3;
  if (mode || size === 0 || (isCoarse && size <= mostMilliseconds)) return isCoarse ? '' : 'Micro';
  // Past that they are nanoseconds, until they stand for infinity.
  if (size > mostMilliseconds && (size <= 1000 * mostMilliseconds || size > 9.2e18)) return 'Micro';
  return unsure('a number of milliseconds or of microseconds', 'time.precision.mode', 'isostring');
}

function requireRaw(origin: Origin): void {
  if (!isRaw(origin))
    throw new Unsure(
      'is a number with no unit: have the producer write ISO 8601 text, or give the column a numeric type',
    );
}

const localTime: Reader = (value, column, origin) => {
  if (isNumber(value)) {
    requireRaw(origin);
    const name = column.base === 'date' ? 'Date' : `${unitOf(value, YEAR_10000_MS, column, origin)}Timestamp`;
    return decoded(`io.debezium.time.${name}`, 'int64', value);
  }
  const text = scalar(value).replace(/(Z|(?<=:\d\d|\.\d+)\+00(:?00)?)(?=( BC)?$)/, '');
  if (LOCAL_TIME.test(text)) return text.replace('T', ' ');
  if (zonedTime(text)) throw new Unsure('has a zone, which its column would drop: make the column a timestamptz');
  return unfit('a time in ISO 8601');
};

const instant: Reader = (value) => {
  const text = scalar(value);
  const zoned = zonedTime(text);
  if (zoned) return zoned;
  if (!isNumber(value) && !LOCAL_TIME.test(text)) unfit('a time in ISO 8601');
  throw new Unsure('names no zone: have the producer write ISO 8601 text with one, or make the column a timestamp');
};

const json: Reader = (value, _, { isDebezium }) => (isDebezium && typeof value === 'string' ? value : stringify(value));

const bits: Reader = (value, { base, modifier }, origin) => {
  if (typeof value === 'boolean') return value ? '1' : '0';
  if (!origin.isDebezium) return scalar(value);
  if (base === 'varbit')
    throw new Unsure("has lost its leading zeros, as Debezium writes bit varying: list it in mirror()'s ignore");
  return isRaw(origin) ? decoded('io.debezium.data.Bits', 'bytes', value, { length: modifier }) : scalar(value);
};

const geometry: Reader = (value) => {
  if (!hasFields(value) || typeof value.wkb !== 'string') return scalar(value);
  return `${typeof value.srid === 'number' ? `SRID=${value.srid};` : ''}${Buffer.from(value.wkb, 'base64').toString('hex')}`;
};

const vector: Reader = (value) => (Array.isArray(value) ? `[${value.map(scalar).join()}]` : scalar(value));

/** By a column's `base`. Any other type takes a value's plain text. */
const READERS: Readonly<Record<string, Reader>> = {
  numeric: decimal,
  money: decimal,
  boolean: (value) => (typeof value === 'boolean' ? (value ? 't' : 'f') : scalar(value)),
  date: localTime,
  timestamp: localTime,
  timestamptz: instant,
  time(value, column, origin) {
    if (!isNumber(value)) return scalar(value);
    requireRaw(origin);
    return decoded(`io.debezium.time.${unitOf(value, DAY_MS, column, origin)}Time`, 'int64', value);
  },
  interval(value, column, origin) {
    if (lacksFields(column))
      throw new Unsure(`may have more than ${column.type} keeps: make the column a plain interval`);
    if (!isNumber(value)) return scalar(value);
    requireRaw(origin);
    return decoded('io.debezium.time.MicroDuration', 'int64', value);
  },
  json,
  jsonb: json,
  bytea(value, _, { isDebezium, type, connector }) {
    const [text, mode] = [scalar(value), connector['binary.handling.mode']];
    if (text.startsWith('\\x')) return text;
    if (mode === 'hex') return `\\x${text}`;
    if (!mode && (type === 'string' || (isDebezium && type === undefined && HEX.test(text))))
      throw new Unsure("is bytes in hex or in base64: give mirror() { connector: { 'binary.handling.mode': … } }");
    return isBase64(text) ? `\\x${Buffer.from(text, 'base64').toString('hex')}` : unfit('base64');
  },
  bit: bits,
  varbit: bits,
  hstore(value) {
    const pairs: unknown = typeof value === 'string' && value.startsWith('{') ? JSON.parse(value) : value;
    if (!hasFields(pairs)) return scalar(pairs);
    const pair = ([key, part]: [string, unknown]) =>
      `${arrayElement(key)}=>${arrayElement(part === null ? null : scalar(part))}`;
    return Object.entries(pairs).map(pair).join(', ');
  },
  point: (value) => (hasFields(value) ? `(${scalar(value.x)},${scalar(value.y)})` : scalar(value)),
  geometry,
  geography: geometry,
  vector,
  halfvec: vector,
  sparsevec(value) {
    if (!hasFields(value)) return scalar(value);
    const pairs = (Array.isArray(value.vector) ? value.vector : Object.entries(value.vector ?? {})) as unknown[][];
    return `{${pairs.map((pair) => pair.map(scalar).join(':')).join()}}/${scalar(value.dimensions)}`;
  },
};

/** Whether Debezium writes null, and no placeholder, for a large value of the column that an update did not change. */
export function lacksPlaceholder({ isArray, baseName, modifier }: FoundColumn): boolean {
  return isArray
    ? !/^(text|varchar|bpchar|jsonb?|bytea|int[48]|date|uuid)$/.test(baseName)
    : /^(vector|halfvec|sparsevec|geometry|geography)$/.test(baseName) || (baseName === 'numeric' && modifier < 0);
}

/** Throws an `Unsure`, or anything else if the value does not fit. */
export function textFor(value: unknown, column: FoundColumn, origin: Origin): string | null {
  if (value === null || value === undefined) return null;
  const text = spelled(value, column, origin);
  if (wouldRound(text, column)) throw new Unfit(`would be rounded or cut by ${column.type}: widen the column`);
  return text;
}

function spelled(value: unknown, column: FoundColumn, origin: Origin): string {
  // With include.unknown.datatypes, Debezium sends the text of any other type as bytes.
  if (origin.type === 'bytes' && column.base !== 'bytea') {
    if (column.base === 'text') throw new Unsure('is bytes: make the column a bytea');
    return Buffer.from(scalar(value), 'base64').toString();
  }
  const read = READERS[column.base] ?? scalar;
  if (!column.isArray) return read(value, column, origin);
  if (!Array.isArray(value)) return scalar(value);
  const ofItems = { ...origin, type: origin.type?.replace(/\[\]$/, '') };
  const spell = (item: unknown): string =>
    Array.isArray(item) && (read !== json || item === value)
      ? `{${item.map(spell).join()}}`
      : arrayElement(item === null ? null : read(item, column, ofItems));
  return spell(value);
}
