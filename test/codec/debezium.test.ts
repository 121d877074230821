import avsc from 'avsc';
import { z } from 'zod';
import { builtInTopologies } from '../../identity/topologies.ts';
import { TALENT_USERS } from '../../identity/topics.ts';
import { decode } from '../../index.ts';
import { resolveConfig } from '../../topology/config/config.ts';
import { dumpMask } from '../../topology/mask-rules.ts';
import { stringify } from '../../codec/json/json.ts';
import { framed, startRegistry } from '../support/schema-registry.ts';
import { avroRecord, reader, record, refused } from './read.ts';

const decoder = decode(z.any(), { tombstones: 'gone' });
const read = reader(decoder, { metadata: 'debezium' });
const struct = (fields: object) => ({
  type: 'struct',
  fields: Object.entries(fields).map(([field, type]) => ({ ...type, field })),
});
const time = (name, type = 'int64') => ({ type, name: `io.debezium.time.${name}` });
const DECIMAL = { type: 'bytes', name: 'org.apache.kafka.connect.data.Decimal', parameters: { scale: '2' } };
const ANY_DECIMAL = {
  ...struct({ scale: { type: 'int32' }, value: { type: 'bytes' } }),
  name: 'io.debezium.data.VariableScaleDecimal',
};
const DATE = time('Date', 'int32');
const list = (items) => ({ type: 'array', items });
const withSchema = (fields, after, op = 'u') =>
  stringify({
    schema: struct({ before: struct(fields), after: struct(fields) }),
    payload: { before: null, after, op },
  });

test.each([
  [DECIMAL, 'B8Y=', '19.90'],
  [DECIMAL, '/gw=', '-5.00'],
  [DECIMAL, null, null],
  [DECIMAL, 2.5, '2.50'],
  [DECIMAL, JSON.rawJSON('12345678901234567.89'), '12345678901234567.89'],
  [{ ...DECIMAL, parameters: { scale: '-2' } }, 'BQ==', '500'],
  [ANY_DECIMAL, { scale: 3, value: 'B8Y=' }, '1.990'],
  [ANY_DECIMAL, { scale: 2e9, value: 'BQ==' }, '5e-2000000000'],
  [DATE, 7441, '1990-05-17'],
  [list(DATE), [-2147472692, null, -2147472691], ['infinity', null, '-infinity']],
  [list(DATE), [-622191234, -625821272], ['infinity', '-infinity']],
  [time('Timestamp'), -1, '1969-12-31T23:59:59.999'],
  [time('MicroTimestamp'), 1772442000000000, '2026-03-02T09:00:00.000'],
  [time('MicroTimestamp'), 9223372036825200000n, 'infinity'],
  [time('NanoTimestamp'), 1772355600250731001n, '2026-03-01T09:00:00.250731001'],
  [time('MicroTime'), 32400000001, '09:00:00.000001'],
  [time('MicroDuration'), -3600500000, 'PT-3600.5S'],
  [time('MicroDuration'), 0, 'PT0S'],
  [{ type: 'int64', name: 'org.apache.kafka.connect.data.Timestamp' }, 0, '1970-01-01T00:00:00.000Z'],
  [{ type: 'bytes', name: 'io.debezium.data.Bits', parameters: { length: '10' } }, 'BQE=', '0100000101'],
  [{ type: 'map', values: DATE }, { a: 0 }, { a: '1970-01-01' }],
  [{ type: 'map', values: DATE }, [[5, 0]], [[5, '1970-01-01']]],
  [{ type: 'int64' }, 9007199254740993n, 9007199254740993n],
  [{ type: 'string' }, '{"n": 9007199254740993}', '{"n": 9007199254740993}'],
])('by the schema %j, %p is %p', async (type, written, expected) => {
  const value = withSchema({ x: type }, { x: written });
  const events = await read(record(value), record(value.replace('{"schema":', '{ "schema": ')));
  expect(events.map(({ payload }) => payload.after)).toEqual([{ x: expected }, { x: expected }]);
});

test('a value that breaks its own schema names the field', async () => {
  expect(await read(record(withSchema({ born: DATE }, { born: 'May' })))).toEqual([
    refused('the field after.born must be a whole number'),
  ]);
});

test('a placeholder for an unchanged value is left out, in each of its forms, but not in a snapshot', async () => {
  const text = '__debezium_unavailable_value';
  const bytes = [...Buffer.from(text)];
  const large = {
    note: text,
    file: btoa(text),
    tags: [text],
    counts: bytes,
    days: bytes,
    ids: ['b68a35a7-17ad-35b3-af2a-ae46edb4545a'],
    pairs: JSON.stringify({ [text]: text }),
  };
  const fields = { days: list(DATE), note: { type: 'string' } };
  const after = { id: 1, ...large };
  const [typed, untyped, snapshot] = await read(
    record(withSchema(fields, after)),
    record(JSON.stringify({ op: 'c', after })),
    record(withSchema(fields, after, 'r')),
  );
  const change = { after: { id: 1 }, unchanged: Object.keys(large) };
  expect(typed.payload).toEqual({
    ...change,
    op: 'u',
    before: null,
    types: { days: 'io.debezium.time.Date[]', note: 'string' },
  });
  expect(untyped.payload).toEqual({ ...change, op: 'c' });
  expect(snapshot.payload).toMatchObject({ after: { note: text }, unchanged: [] });
});

test('a flattened row is a change too, and a null payload a tombstone', async () => {
  const events = await read(
    record(stringify({ schema: struct({ born: DATE }), payload: { born: 0, __op: 'c', __source_ts_ms: 5 } })),
    record('{"id":9007199254740993,"op":"plus","source":{}}'),
    record('{"id":1,"__deleted":"true"}'),
    record('{"id":1}', { __op: 'r' }),
    record('{"op":"t","source":{}}'),
    record('{"schema":null,"payload":null}', {}, '{"id":1}'),
  );
  expect(events).toMatchObject([
    { type: 'c', time: new Date(5), payload: { after: { born: '1970-01-01' } } },
    { type: 'u', payload: { after: { id: 9007199254740993n, op: 'plus' } } },
    { type: 'd', payload: { before: { id: 1 }, after: null } },
    { type: 'r' },
    { type: 't', key: null },
    { type: 'gone', key: '1', payload: null },
  ]);
  expect(Object.keys(events[0].payload.after)).toEqual(['born']);
});

test("a key has its logical types, as has the row's other key in a header", async () => {
  const key = stringify({ schema: struct({ day: DATE }), payload: { day: 0 } });
  expect(await read(record(null, { '__debezium.newkey': '{"day":1}' }, key))).toMatchObject([
    {
      key: '1970-01-01',
      keyFields: { day: '1970-01-01' },
      keyTypes: { day: DATE.name },
      newKeyFields: { day: '1970-01-02' },
    },
  ]);
});

test("a masked dump keeps what says a value's type", async () => {
  const config = resolveConfig({ topics: { [TALENT_USERS]: { metadata: 'debezium' } } }, builtInTopologies);
  const value = withSchema(
    { total: DECIMAL, login: { type: 'string', default: 'anna' } },
    { total: 'AAfG', login: 'anna' },
  );
  const masked = dumpMask(config)({ ...record(value), topic: TALENT_USERS });
  expect(String(masked.value)).not.toContain('anna');
  expect((await read(masked))[0].payload.after.total).toMatch(/^-?\d+\.\d\d$/);
});

test('Avro and JSON Schema give the same change', async () => {
  const registry = await startRegistry();
  const connect = ({ name, parameters }: any) => ({ 'connect.name': name, 'connect.parameters': parameters });
  const row = avroRecord('Value', {
    total: { type: 'bytes', scale: 2, logicalType: 'decimal', ...connect(DECIMAL) },
    born: ['null', { type: 'int', ...connect(DATE) }],
    rate: { ...avroRecord('Rate', { scale: 'int', value: 'bytes' }), ...connect(ANY_DECIMAL) },
  });
  row.fields.push({ name: 'fee', type: [row.fields[0].type, 'null'], default: '\u0007\u00c6' });
  const avro = avroRecord('Envelope', { before: ['null', row], after: ['null', 'Value'], op: 'string' });
  const after = {
    total: Buffer.from('B8Y=', 'base64'),
    born: 7441,
    rate: { scale: 1, value: Buffer.from([5]) },
    fee: null,
  };
  const nullable = (schema) => ({ oneOf: [{ type: 'null' }, schema] });
  const properties = {
    total: { type: 'number', title: DECIMAL.name, 'connect.type': 'bytes', 'connect.parameters': DECIMAL.parameters },
    born: nullable({ type: 'integer', title: DATE.name, 'connect.type': 'int32' }),
    rate: { type: 'object', title: ANY_DECIMAL.name },
  };
  Object.assign(properties, { fee: nullable({ ...properties.total, default: 'B8Y=' }) });
  const json = { type: 'object', properties: { after: nullable({ type: 'object', properties }) } };
  const inJson = {
    before: null,
    op: 'c',
    after: { total: 'B8Y=', born: 7441, rate: { scale: 1, value: 'BQ==' }, fee: null },
  };
  const key = framed(registry.add('AVRO', avroRecord('Key', { id: 'int' })), [0x80, 0x80, 1]);
  const events = await reader(
    decoder,
    { metadata: 'debezium', format: 'registry' },
    registry.url,
  )(
    record(
      framed(registry.add('AVRO', avro), avsc.Type.forSchema(avro as never).toBuffer({ before: null, after, op: 'c' })),
      {},
      key,
    ),
    record(framed(registry.add('JSON', json), JSON.stringify(inJson)), {}, key),
  ).finally(() => registry.close());
  const types = { total: DECIMAL.name, born: DATE.name, rate: ANY_DECIMAL.name };
  const change = {
    type: 'c',
    key: '8192',
    payload: { after: { total: '19.90', born: '1990-05-17', rate: '0.5' }, types, defaults: { fee: '19.90' } },
  };
  expect(events).toMatchObject([change, change]);
});
