/** How values cross between Postgres and JavaScript without loss, whatever the server's own settings. */
import { isDate } from 'node:util/types';
import pg from 'pg';
import { parseStoredJson, stringify } from './stored-json.ts';
import { parseTime, spellLocalTime } from './stored-time.ts';

/** Every transaction begins with these, so that Postgres spells values as the parsers expect, and with every digit. */
export const EXACT_VALUES = Object.entries({
  DateStyle: 'ISO',
  IntervalStyle: 'postgres',
  extra_float_digits: 1,
  array_nulls: 'on',
})
  .map(([setting, value]) => `SET LOCAL ${setting} = '${value}'`)
  .join('; ');

/** Whether a statement needs `EXACT_VALUES`. Those that cannot run in a transaction, such as VACUUM, never do. */
export function carriesValues(text: string, values?: readonly unknown[]): boolean {
  return Boolean(values?.length) || /\b(select|returning)\b|^\s*(values|table)\b/i.test(text);
}

/** Between Postgres's text and a value. */
export interface Spelling<Value = never> {
  readonly parse: (text: string) => unknown;
  readonly spell: (value: Value) => string;
}

/** An object that is still as it was read is spelled as it came, with whatever `parse` had to leave out. */
export function remembering<Value>({ parse, spell }: Spelling<Value>): Spelling<Value> {
  const origins = new WeakMap<object, string>();
  return {
    parse(text) {
      const value = parse(text);
      if (typeof value === 'object' && value !== null) origins.set(value, text);
      return value;
    },
    spell(value) {
      const [text, origin] = [spell(value), origins.get(value as object)];
      return origin !== undefined && spell(parse(origin) as Value) === text ? origin : text;
    },
  };
}

export const json = remembering<unknown>({ parse: parseStoredJson, spell: stringify });

/** pg's declarations describe another version of this parser. */
const arrays = pg.types.arrayParser as unknown as {
  create(text: string, parse: Spelling['parse']): { parse(): unknown[] };
};

export function arrayOf(parse: Spelling['parse']): Spelling['parse'] {
  return (text) => arrays.create(text, parse).parse();
}

const { INT8, TIMESTAMPTZ, JSON, JSONB } = pg.types.builtins;
const [TIMESTAMPTZ_ARRAY, JSON_ARRAY, JSONB_ARRAY] = [1185, 199, 3807];

export const types = new pg.TypeOverrides();
types.setTypeParser(INT8, BigInt);
types.setTypeParser(TIMESTAMPTZ, parseTime);
types.setTypeParser(TIMESTAMPTZ_ARRAY, arrayOf(parseTime));
for (const type of [JSON, JSONB]) types.setTypeParser(type, json.parse);
for (const type of [JSON_ARRAY, JSONB_ARRAY]) types.setTypeParser(type, arrayOf(json.parse));

/** A statement's parameter. pg would take several times as long to spell an array of texts or numbers. */
export function toParameter(value: unknown): unknown {
  if (Buffer.isBuffer(value)) return handedOver(value);
  return (Array.isArray(value) && simpleArray(value)) || exactly(value);
}

/** pg keeps its parameters until the answer comes, and bytes that live so long wait for a full garbage collection. */
function handedOver(bytes: Buffer | undefined): object {
  return {
    toPostgres() {
      const given = bytes;
      if (!given) throw new Error('A parameter was sent twice');
      bytes = undefined;
      return given;
    },
  };
}

/** Spells out the values that pg would round or refuse. */
function exactly(value: unknown): unknown {
  if (typeof value !== 'object' || value === null) return Object.is(value, -0) ? '-0' : value;
  if (Array.isArray(value)) return value.map(exactly);
  if (isDate(value)) return Number.isNaN(value.getTime()) ? value : spellLocalTime(value);
  return ArrayBuffer.isView(value) || 'toPostgres' in value ? value : { toPostgres: () => json.spell(value) };
}

/** Nothing if an element is of another kind. */
function simpleArray(values: readonly unknown[]): string | undefined {
  const elements: string[] = [];
  for (const value of values) {
    if (typeof value === 'string') elements.push(arrayElement(value));
    else if (typeof value === 'number' || typeof value === 'bigint') elements.push(`"${String(exactly(value))}"`);
    else if (value === null || value === undefined) elements.push('NULL');
    else return undefined;
  }
  return `{${elements.join()}}`;
}

const NEEDS_ESCAPE = /["\\]/;

export function arrayElement(text: string | null): string {
  if (text === null) return 'NULL';
  return `"${NEEDS_ESCAPE.test(text) ? text.replace(/["\\]/g, '\\$&') : text}"`;
}
