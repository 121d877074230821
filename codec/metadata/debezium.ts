/** Debezium's changes, in its envelope or flattened to their rows, as one payload. */
import type { StreamRecord } from '../../core/record.ts';
import type { Body, ConnectSchema } from '../body.ts';
import { hasFields, parseExactly, type Parser } from '../json/json.ts';
import { connectBody, defaultsOf, typesOf } from '../values/connect.ts';
import { logicalType } from '../values/logical-types.ts';
import { ByPosition, headerNamed, valueAt, type Metadata } from './metadata.ts';

type Row = Record<string, unknown>;

const OPERATION = /^[rcudtm]$/;
/** What flattening adds to a row. */
const ADDED = /^__(deleted|op|table|db|schema|name|lsn|txId|snapshot|ts_[mun]s|(source|transaction)_\w+)$/;

/** What stands for a large value that an update left as it was: as text, as bytes, as a UUID, and as an `hstore`. */
const PLACEHOLDER = '__debezium_unavailable_value';
const PLACEHOLDER_BYTES = Buffer.from(PLACEHOLDER);
const PLACEHOLDERS: readonly unknown[] = [
  PLACEHOLDER,
  ...(['base64', 'hex'] as const).map((encoding) => PLACEHOLDER_BYTES.toString(encoding)),
  JSON.stringify({ [PLACEHOLDER]: PLACEHOLDER }),
];
const PLACEHOLDER_UUID = 'b68a35a7-17ad-35b3-af2a-ae46edb4545a';

export class Debezium extends ByPosition {
  override readonly byConnect = true;

  constructor() {
    super({ eventType: { body: 'op' } });
  }

  override bodyOf(source: Buffer | string, parser: Parser) {
    return connectBody(source, parser === JSON.parse ? parseExactly : parser);
  }

  override unwrap(body: Body, headers: StreamRecord['headers']): Body | null {
    const { value, schema } = body;
    if (value === null) return null;
    if (!hasFields(value)) return body;
    const isFlat = !isEnvelope(value);
    const ofRow = isFlat ? schema : schema?.fields?.find(({ field }) => field === 'after');
    const changeIn = (given: unknown) =>
      withoutPlaceholders(isFlat ? enveloped(given as Row, headers) : (given as Row), ofRow);
    return { value: changeIn(value), again: (parser) => changeIn(body.again(parser)) };
  }

  override addFromBody(metadata: Metadata, change: unknown): boolean {
    const committedAt = valueAt(change, ['source', 'ts_ms']);
    if (typeof committedAt === 'number') metadata.createdAt = new Date(committedAt).toJSON() ?? undefined;
    return super.addFromBody(metadata, change);
  }
}

/** A row may have columns of these names too, but seldom with such values. */
function isEnvelope({ op, before, after, source }: Row): boolean {
  return typeof op === 'string' && OPERATION.test(op) && [before, after, source].some(hasFields);
}

function enveloped(flat: Row, headers: StreamRecord['headers']): Row {
  const said = (name: string) => flat[name] ?? headerNamed(headers, name);
  const op = said('__deleted') === 'true' || flat.__deleted === true ? 'd' : (said('__op') ?? 'u');
  const row = Object.fromEntries(Object.entries(flat).filter(([name]) => !ADDED.test(name)));
  const source = flat.__source_ts_ms === undefined ? {} : { ts_ms: flat.__source_ts_ms };
  return { op, before: op === 'd' ? row : null, after: op === 'd' ? null : row, source };
}

/** A snapshot reads whole values, so what looks like a placeholder there is real. */
function withoutPlaceholders(change: Row, ofRow: ConnectSchema | undefined): Row {
  const types = typesOf(ofRow);
  const missingIn = (row: unknown) =>
    hasFields(row) && change.op !== 'r'
      ? Object.keys(row).filter((name) => isPlaceholder(row[name], types?.[name]))
      : [];
  const unchanged = missingIn(change.after);
  const result: Row = { ...change, unchanged, types, defaults: defaultsOf(ofRow) };
  for (const [side, names] of [
    ['before', missingIn(change.before)],
    ['after', unchanged],
  ] as const) {
    if (names.length === 0) continue;
    result[side] = Object.fromEntries(Object.entries(change[side] as Row).filter(([name]) => !names.includes(name)));
  }
  return result;
}

/** An array has the placeholder as its one item, or has a number for each of its bytes. */
function isPlaceholder(value: unknown, type = ''): boolean {
  if (typeof value === 'string') return PLACEHOLDERS.includes(value);
  if (!Array.isArray(value)) return hasFields(value) && value[PLACEHOLDER] === PLACEHOLDER;
  if (value.length === 1) return value[0] === PLACEHOLDER_UUID || PLACEHOLDERS.includes(value[0]);
  if (value.length !== PLACEHOLDER_BYTES.length) return false;
  const logical = logicalType(type.slice(0, -2), 'int64');
  return PLACEHOLDER_BYTES.every((byte, at) =>
    logical ? value[at] === logical.read(byte) : Number(value[at]) === byte,
  );
}
