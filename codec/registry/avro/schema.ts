/** Avro's schemas. Registries take names and defaults that Avro's libraries refuse, so neither is checked here. */
import type { ConnectSchema } from '../../body.ts';
import { hasFields, parseExactly } from '../../json/json.ts';
import { logicalType, type LogicalType } from '../../values/logical-types.ts';
import { objectsWith } from '../../values/walk.ts';
import type { RegisteredSchema } from '../client.ts';

const PRIMITIVES = ['null', 'boolean', 'int', 'long', 'float', 'double', 'bytes', 'string'] as const;

export type AvroType = {
  /** The full name of a record, an enum or a fixed. */
  readonly name?: string;
  readonly logicalName?: string | undefined;
  readonly parameters?: ConnectSchema['parameters'];
  readonly logical?: LogicalType | undefined;
} & (
  | { readonly type: (typeof PRIMITIVES)[number] }
  | { readonly type: 'fixed'; readonly size: number }
  | { readonly type: 'enum'; readonly symbols: readonly string[] }
  | { readonly type: 'array' | 'map'; readonly items: AvroType }
  | { readonly type: 'record'; readonly fields: AvroField[]; readonly blank: () => Record<string, unknown> }
  /** `objects` are its records and its map. Where there are several, a value says its branch in `$type`. */
  | { readonly type: 'union'; readonly branches: readonly AvroType[]; readonly objects: readonly AvroType[] }
);

interface AvroField {
  readonly name: string;
  readonly type: AvroType;
  readonly default?: unknown;
}

type Declared = string | Declared[] | Attributes;
type Attributes = {
  readonly type: Declared;
  readonly name: string;
  readonly namespace?: string | null;
  readonly size: number;
  readonly symbols: string[];
  readonly items: Declared;
  readonly values: Declared;
  readonly fields?: { name: string; type: Declared; default?: unknown }[];
  readonly logicalType?: string;
  readonly 'connect.name'?: string;
  readonly 'connect.parameters'?: object;
};

export function parseSchema({ text, references }: RegisteredSchema): AvroType {
  const named = new Map<string, AvroType>(PRIMITIVES.map((type) => [type, { type }]));

  function parse(declared: Declared, namespace: string): AvroType {
    if (typeof declared === 'string') {
      const found = named.get(`${namespace}.${declared}`) ?? named.get(declared);
      if (found) return found;
      throw new Error(`undefined type name: ${declared}`);
    }
    if (Array.isArray(declared)) {
      const branches = declared.map((branch) => parse(branch, namespace));
      return { type: 'union', branches, objects: branches.filter(({ type }) => type === 'record' || type === 'map') };
    }
    const type = declared.type === 'error' ? 'record' : declared.type;
    if (type === 'array' || type === 'map') return { type, items: parse(declared.items ?? declared.values, namespace) };
    if (type !== 'record' && type !== 'enum' && type !== 'fixed') {
      const inner = parse(type, namespace);
      return inner.name || typeof type !== 'string' ? inner : { ...inner, ...meaningOf(declared, inner.type) };
    }

    const space = declared.namespace === undefined ? namespace : declared.namespace;
    const name = space && !declared.name.includes('.') ? `${space}.${declared.name}` : declared.name;
    const { size, symbols, fields = [] } = declared;
    const blank = objectsWith(fields.map((field) => field.name));
    const parsed = { type, name, size, symbols, fields: [] as AvroField[], blank, ...meaningOf(declared, type) };
    named.set(name, parsed as AvroType);
    const within = name.slice(0, Math.max(0, name.lastIndexOf('.')));
    for (const field of fields) parsed.fields.push({ ...field, type: parse(field.type, within) });
    return parsed as AvroType;
  }

  return [...references, { text }].map((schema) => parse(parseExactly(schema.text) as Declared, '')).at(-1)!;
}

function meaningOf(declared: Attributes, type: string) {
  const parameters = { ...declared['connect.parameters'], ...declared };
  const { 'connect.name': ofConnect, logicalType: ofAvro } = declared;
  const logical = logicalType(ofConnect, type, parameters) ?? logicalType(ofAvro, type, parameters);
  return { logicalName: ofConnect ?? ofAvro, parameters, logical };
}

export const branchName = ({ name, type }: AvroType) => name ?? type;

const CONNECT_TYPES: Partial<Record<AvroType['type'], string>> = {
  int: 'int32',
  long: 'int64',
  fixed: 'bytes',
  enum: 'string',
  record: 'struct',
};

/** A default is of a union's first branch, and has its bytes in Latin-1. */
function asWritten(given: unknown, avro: AvroType): unknown {
  if (avro.type === 'union') return avro.branches[0] && asWritten(given, avro.branches[0]);
  if (avro.type === 'bytes' && typeof given === 'string') return Buffer.from(given, 'latin1').toString('base64');
  if (avro.type !== 'record' || !hasFields(given)) return given;
  return Object.fromEntries(avro.fields.map(({ name, type }) => [name, asWritten(given[name], type)]));
}

/** The same in Connect's words, as deep as a change's rows lie. */
export function asConnect(avro: AvroType, levels = 2): ConnectSchema {
  const branches = avro.type === 'union' ? avro.branches.filter(({ type }) => type !== 'null') : [];
  if (branches.length === 1) return { ...asConnect(branches[0]!, levels), optional: true };
  const fields = avro.type === 'record' && levels > 0 ? avro.fields : undefined;
  return {
    type: CONNECT_TYPES[avro.type] ?? avro.type,
    name: avro.logicalName,
    parameters: avro.parameters,
    fields: fields?.map(({ name, type, default: given }) => ({
      ...asConnect(type, levels - 1),
      field: name,
      default: asWritten(given, type),
    })),
    items: avro.type === 'array' ? asConnect(avro.items, 0) : undefined,
  };
}
