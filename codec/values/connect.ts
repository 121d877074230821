/** JSON as Kafka Connect's converters write it, where only the schema tells that `"B8Y="` is 19.90 and 7441 a date. */
import { exactBody, jsonBody, toJson, type Body, type ConnectSchema } from '../body.ts';
import { hasFields, parseEveryDigit, readJson, type Parser } from '../json/json.ts';
import { Misfit, NOT_JSON, Unreadable } from '../unreadable.ts';
import { logicalType } from './logical-types.ts';
import { Walk } from './walk.ts';

/** Gives a parsed value the forms of its logical types, in place. */
type Convert = (value: unknown, walk: Walk) => unknown;
type Reader = (payload: Buffer | string) => Body | Unreadable;

const [START, MIDDLE] = [Buffer.from('{"schema":'), Buffer.from(',"payload":')];
const CLOSING_BRACE = 0x7d;
const MOST_SCHEMAS = 50;
/** By a schema's text. That is most of each record, and seldom changes. */
const readers = new Map<string, Reader>();
/** The last few readers, with the bytes before their payloads. Comparing those is quicker than decoding and hashing them. */
let recent: readonly { head: Buffer; reader: Reader }[] = [];

/** Reads a key or a value, whether or not its schema is written beside it. */
export function connectBody(source: Buffer | string, parser: Parser): Body | Unreadable {
  const known = typeof source !== 'string' && source.at(-1) === CLOSING_BRACE && headOf(source);
  const typed = known && known.reader(source.subarray(known.head.length, -1));
  if (typed && typed !== NOT_JSON) return typed;

  const body = jsonBody(source, parser);
  if (body instanceof Unreadable || !hasFields(body.value) || !('payload' in body.value)) return body;
  const { schema } = body.value;
  const payload = () => toJson((body.again(parseEveryDigit) as { payload: unknown }).payload);
  if (schema === null && Object.keys(body.value).length === 2) return jsonBody(payload(), parser);
  return readerFor(toJson(schema))?.(payload()) ?? body;
}

function headOf(bytes: Buffer) {
  const begins = (head: Buffer) => bytes.length > head.length && head.compare(bytes, 0, head.length) === 0;
  const known = recent.find(({ head }) => begins(head));
  const middle = !known && begins(START) ? bytes.indexOf(MIDDLE) : -1;
  const reader = middle > 0 && readerFor(bytes.toString('utf8', START.length, middle));
  if (!reader) return known;
  recent = [{ head: Buffer.from(bytes.subarray(0, middle + MIDDLE.length)), reader }, ...recent.slice(0, 3)];
  return recent[0];
}

function readerFor(text: string): Reader | undefined {
  if (readers.has(text)) return readers.get(text);
  const schema = readJson(text);
  if (!hasFields(schema) || typeof schema.type !== 'string') return undefined;
  if (readers.size >= MOST_SCHEMAS) readers.clear();
  const reader = connectReader(schema as unknown as ConnectSchema);
  readers.set(text, reader);
  return reader;
}

export function connectReader(schema: ConnectSchema, name?: string): Reader {
  let convert: Convert | undefined;
  return (payload) => {
    const value = readJson(payload, parseEveryDigit);
    if (value instanceof Unreadable) return value;
    try {
      const converted = Walk.run((walk) => (convert ??= converter(schema) ?? ((same) => same))(value, walk));
      return exactBody(converted, name, schema);
    } catch (error) {
      if (error instanceof Misfit) return new Unreadable(`The record does not fit its own schema: ${error.message}.`);
      return error as Unreadable;
    }
  };
}

/** Nothing if every value stays as it is. */
function converter({ type, name, parameters, fields = [], items, values }: ConnectSchema): Convert | undefined {
  const logical = logicalType(name, type, parameters);
  if (logical) return (value) => (value === null ? null : logical.read(value));
  if (type === 'float' || type === 'double')
    return (value) => (value instanceof Number || typeof value === 'bigint' ? Number(value) : value);

  const ofItem = (items ?? values) && converter((items ?? values)!);
  const ofField = new Map(
    fields.flatMap((field) => [converter(field) ?? []].flat().map((by) => [field.field, by] as const)),
  );
  if (!ofItem && ofField.size === 0) return undefined;
  const names = [...ofField.keys()];
  return (whole, walk) => {
    // A map whose keys are no strings is a list of pairs.
    const lists = type === 'map' && Array.isArray(whole) ? (whole as unknown[]) : undefined;
    for (const [index, key] of (ofItem ? Object.keys(whole ?? {}) : names).entries()) {
      const [parts, at] = (lists ? [lists[index], 1] : [whole, key]) as [Record<string, unknown> | null, string];
      if (parts?.[at] === undefined) continue;
      walk.enter(ofItem ? index : key);
      parts[at] = (ofItem ?? ofField.get(key)!)(parts[at], walk);
      walk.leave();
    }
    return whole;
  };
}

const knownTypes = new WeakMap<ConnectSchema, Readonly<Record<string, string>>>();

/** Each field's logical type, or else its plain one, with `[]` after that of an array's items. */
export function typesOf(row: ConnectSchema | undefined): Readonly<Record<string, string>> | undefined {
  if (!row?.fields) return undefined;
  const nameOf = ({ type, name, items }: ConnectSchema): string => name ?? (items ? `${nameOf(items)}[]` : type);
  if (!knownTypes.has(row))
    knownTypes.set(row, Object.freeze(Object.fromEntries(row.fields.map((each) => [each.field, nameOf(each)]))));
  return knownTypes.get(row);
}

const knownDefaults = new WeakMap<ConnectSchema, Readonly<Record<string, unknown>> | undefined>();

/** The default of each optional field that has one. Unless it is told otherwise, a converter writes that for a null. */
export function defaultsOf(row: ConnectSchema | undefined): Readonly<Record<string, unknown>> | undefined {
  if (!row?.fields) return undefined;
  if (knownDefaults.has(row)) return knownDefaults.get(row);
  const defaults = row.fields.flatMap((field) => {
    const body = field.optional && field.default != null && connectReader(field)(toJson(field.default));
    return body && !(body instanceof Unreadable) ? [[field.field, body.value] as const] : [];
  });
  return knownDefaults.set(row, defaults[0] && Object.freeze(Object.fromEntries(defaults))).get(row);
}
