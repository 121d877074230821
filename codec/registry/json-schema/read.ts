/** The JSON is not checked against its writer's schema. Confluent's consumers do not by default, and zod checks it next. */
import { jsonBody, type ConnectSchema } from '../../body.ts';
import { parseExactly } from '../../json/json.ts';
import { Unreadable } from '../../unreadable.ts';
import { connectReader } from '../../values/connect.ts';
import type { RegisteredSchema } from '../client.ts';
import type { Decoder } from '../codec.ts';

interface JsonSchema {
  readonly type?: string;
  readonly title?: string;
  readonly default?: unknown;
  readonly oneOf?: readonly JsonSchema[];
  readonly properties?: Readonly<Record<string, JsonSchema>>;
  readonly items?: JsonSchema;
  readonly additionalProperties?: JsonSchema;
  readonly 'connect.type'?: string;
  readonly 'connect.parameters'?: ConnectSchema['parameters'];
}

const CONNECT_TYPES: Readonly<Record<string, string>> = { object: 'struct', float32: 'float', float64: 'double' };

export function decoder({ text }: RegisteredSchema): Decoder {
  const schema = JSON.parse(text) as JsonSchema;
  const name = typeof schema.title === 'string' ? schema.title : undefined;
  const ofConnect = /"connect\.(index|type)"/.test(text) ? connectReader(asConnect(schema), name) : undefined;
  return (bytes) => {
    const body = ofConnect?.(bytes) ?? jsonBody(bytes, parseExactly);
    if (body instanceof Unreadable) throw body;
    return { ...body, name };
  };
}

/** Kafka Connect's converter puts a logical type's name into `title`. */
function asConnect(schema: JsonSchema): ConnectSchema {
  const [only, other] = schema.oneOf?.filter(({ type }) => type !== 'null') ?? [];
  if (only && !other) return { ...asConnect(only), optional: true, default: schema.default ?? only.default };
  const { title, properties, items, additionalProperties: values } = schema;
  const type = schema['connect.type'] ?? schema.type ?? 'union';
  return {
    type: CONNECT_TYPES[type] ?? type,
    name: title,
    parameters: schema['connect.parameters'],
    fields: properties && Object.entries(properties).map(([field, part]) => ({ ...asConnect(part), field })),
    items: items && asConnect(items),
    values: type === 'map' && values ? asConnect(values) : undefined,
  };
}
