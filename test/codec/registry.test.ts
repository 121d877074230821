import avsc from 'avsc';
import * as fc from 'fast-check';
import protobuf from 'protobufjs';
import { z } from 'zod';
import { OutageError } from '../../core/failure.ts';
import { secretOf } from '../../core/secret.ts';
import { decode, int64 } from '../../index.ts';
import { framed, startRegistry, type TestRegistry } from '../support/schema-registry.ts';
import { secretFile } from '../support/secret-file.ts';
import { reader, record, recordsIn } from './read.ts';

const settings = { format: 'registry', metadata: 'none' };
const line = z.object({ sku: z.string(), count: z.number() });
const order = z.object({ id: z.string(), version: int64, status: z.string(), lines: z.array(line), note: z.string() });
const orders = decode({ OrderPlaced: order, OrderViewed: z.object({ id: z.string() }) });
const recorded = await recordsIn('registry.jsonl');
let registry: TestRegistry;
let readAny: ReturnType<typeof reader>;

beforeAll(async () => {
  registry = await startRegistry();
  readAny = reader(decode(z.unknown()), settings, registry.url);
});
afterEach(() => void (registry.failure = undefined));
afterAll(() => registry.close());

const read = async (value: Buffer) => (await readAny(record(value)))[0];
const avroRecord = (name, fields) => ({
  type: 'record',
  name,
  fields: Object.entries(fields).map(([field, type]) => ({ name: field, type })),
});

test("reads what Confluent's serializers write, and asks for each schema once", async () => {
  const readOrders = reader(orders, settings, registry.url);
  const payload = {
    id: 'A-1',
    version: 2n ** 63n - 1n,
    status: 'PAID',
    lines: [{ sku: 'tea', count: 2 }],
    note: 'gift',
  };
  const placed = { type: 'OrderPlaced', key: 'A-1', payload };
  registry.requests.length = 0;
  for (const events of await Promise.all([readOrders(...recorded), readOrders(...recorded)]))
    expect(events).toMatchObject([placed, placed, placed, { type: 'OrderViewed', payload: { id: 'A-1' } }]);
  expect(registry.requests).toHaveLength(7);
});

test('a long is exact even for a schema that would take it rounded', async () => {
  const loose = reader(decode(z.object({ version: z.coerce.bigint() })), settings, registry.url);
  const events = await loose(...recorded.slice(0, 3));
  expect(events.map(({ payload }) => payload.version)).toEqual(Array(3).fill(2n ** 63n - 1n));
});

test('a type header counts before the name, and a key that is plain stays so', async () => {
  const events = await reader(
    orders,
    settings,
    registry.url,
  )(
    record(recorded[0].value, { EventType: 'OrderViewed' }, 'plain'),
    record(recorded[0].value, {}, Buffer.from('0000000000000041', 'hex')),
  );
  expect(events).toMatchObject([{ type: 'OrderViewed', key: 'plain' }, { key: '\0\0\0\0\0\0\0A' }]);
});

test('Debezium writes Avro too', async () => {
  const schema = avroRecord('shop.Envelope', { after: ['null', avroRecord('Value', { id: 'int' })], op: 'string' });
  const value = avsc.Type.forSchema(schema as never).toBuffer({ after: { id: 7 }, op: 'c' });
  const decoder = decode({ c: z.unknown() }, { tombstones: 'gone' });
  const changes = reader(decoder, { ...settings, metadata: 'debezium' }, registry.url);
  const { key } = recorded[0];
  expect(
    await changes(record(framed(registry.add('AVRO', schema), value), {}, key), record(null, {}, key)),
  ).toMatchObject([
    { type: 'c', key: 'A-1', payload: { after: { id: 7 } } },
    { type: 'gone', key: 'A-1' },
  ]);
});

describe('Avro', () => {
  test('gives every type as JSON would', async () => {
    const schema = avroRecord('All', {
      price: { type: 'bytes', logicalType: 'decimal', precision: 9, scale: 3 },
      raw: 'bytes',
      at: { type: 'long', logicalType: 'timestamp-millis' },
      tags: { type: 'map', values: ['null', 'int', 'string'] },
      floats: { type: 'array', items: 'double' },
      on: 'boolean',
    });
    const plain = { at: -1772355600123, tags: { a: null, b: 1, c: 'é' }, on: true };
    const bytes = { price: Buffer.from([0xfb]), raw: Buffer.from('hi') };
    const value = avsc.Type.forSchema(schema as never).toBuffer({ ...plain, ...bytes, floats: [0.5, 1e17, NaN] });
    const { payload } = await read(framed(registry.add('AVRO', schema), value));
    expect(payload).toEqual({ ...plain, price: '-0.005', raw: 'aGk=', floats: [0.5, 1e17, 'NaN'] });
  });

  test('a union of referred records has the name of its branch', async () => {
    registry.add('AVRO', avroRecord('shop.Paid', { line: 'shop.Line' }), {
      subject: 'paid',
      references: ['line-avro'],
    });
    const id = registry.add('AVRO', ['shop.Line', 'shop.Paid'], { references: ['paid', 'line-avro'] });
    expect(await read(framed(id, [2, 2], 'a', [6]))).toMatchObject({ type: 'Paid', payload: { line: { count: 3 } } });
  });

  test('a record that nests without end meets the limit', async () => {
    const id = registry.add('AVRO', avroRecord('Node', { next: ['null', 'Node'] }));
    expect((await read(framed(id, Buffer.alloc(10_000, 2), [0]))).reason).toContain('limit of 100 levels');
  });
});

test('Protobuf as text, which a registry gives by default, with imports, options and a nested message', async () => {
  const shared = `syntax = "proto3"; package shop.common; import "google/protobuf/descriptor.proto";
    extend google.protobuf.FieldOptions { bool secret = 50000; } message Line { string sku = 1; }`;
  const source = `syntax = "proto3"; package shop.v1; import "common.proto"; import "google/type/date.proto";
    enum Kind { NONE = 0; } message First {}
    message Outer { enum E { A = 0; } message Other {} message Inner {
      sint64 low = 1; uint64 high = 2; shop.common.Line line = 3; map<string, int32> counts = 4; repeated int32 sizes = 5;
      int32 unit_count = 6 [(shop.common.secret) = true]; Kind kind = 7; optional string note = 8; google.type.Date day = 9; } }`;
  registry.add('PROTOBUF', shared, { subject: 'common.proto' });
  const id = registry.add('PROTOBUF', source, { references: ['common.proto'] });
  const body = new protobuf.Writer().uint32(8).sint64('-9007199254740993').uint32(16).uint64('18446744073709551615');
  const rest = ['\x1a\x03\x0a\x01s', '\x22\x05\x0a\x01k\x10\x04', '\x2a\x02\x01\x02', '\x78\x01'];
  const { type, payload } = await read(framed(id, [4, 2, 2], body.finish(), ...rest));
  expect(type).toBe('Inner');
  expect(payload).toEqual({
    low: -(2n ** 53n) - 1n,
    high: 2n ** 64n - 1n,
    line: { sku: 's' },
    counts: { k: 4 },
    sizes: [1, 2],
    unit_count: 0,
    kind: 'NONE',
    day: null,
  });
});

test.each(['http://json-schema.org/draft-04/schema#', 'https://json-schema.org/draft/2020-12/schema'])(
  'JSON Schema of the draft %s',
  async ($schema) => {
    const id = registry.add('JSON', { $schema, id: 'x', properties: { at: { type: 'string', format: 'date-time' } } });
    expect(await read(framed(id, '{"at":"now"}'))).toMatchObject({ type: '', payload: { at: 'now' } });
  },
);

describe('a dead letter names the field:', () => {
  const [avro, proto] = recorded.map(({ value }) => value!);
  test.each([
    ['Avro cut short', avro.subarray(0, 23), 'schema 2: the field lines.0.sku is cut short'],
    ['an Avro symbol', framed(2, [0, 0, 18]), 'the field status is no valid symbol of its enum'],
    ['an Avro union', framed(2, [0, 0, 0, 0, 6]), 'the field note is of no type in its union'],
    ['an Avro array of 2^40', framed(2, [0, 0, 0, 128, 128, 128, 128, 128, 64]), 'the field lines claims more items'],
    ['Avro text', framed(2, [2, 255]), 'the field id is not UTF-8'],
    ['Avro with a tail', Buffer.concat([avro, Buffer.from([0])]), 'it has bytes after its last field'],
    ['Protobuf cut short', proto.subarray(0, 28), 'schema 5: the field lines is cut short or damaged'],
    ['a Protobuf type', framed(5, [2, 2, 0x22, 2, 0x08, 1]), 'the field lines.sku is of another type'],
    ['a Protobuf index', framed(5, [2, 18]), 'it names no message of the schema'],
    [
      'a JSON type',
      framed(7, '{"id":"a","version":1,"status":"","lines":[{"sku":5,"count":1}]}'),
      'lines.0.sku must be string',
    ],
    ['a JSON field', framed(7, '{"id":"a"}'), 'the field version is missing'],
    ['no frame', Buffer.from('{"id":"a"}'), 'does not begin with a zero byte'],
  ])('%s', async (_, value, reason) => {
    expect(await read(value)).toEqual({ reject: 'MALFORMED_EVENT', reason: expect.stringContaining(reason) });
  });

  test('or the schema that is missing or unusable', async () => {
    const values = [
      404,
      -1,
      registry.add('AVRO', '"int"', { references: ['gone'] }),
      registry.add('AVRO', '"Nothing"'),
    ];
    const decisions = await readAny(...values.map((id) => record(framed(id, [0]))));
    expect(decisions).toEqual(
      ['the schema id 404', 'schema id -1', 'version 1 of gone', 'undefined type name: Nothing'].map((text) => ({
        reject: 'UNKNOWN_SCHEMA',
        reason: expect.stringContaining(text),
      })),
    );
  });

  test('and damaged bytes give nothing worse than one', async () => {
    const damage = fc.array(fc.tuple(fc.nat(60), fc.constantFrom(0, 1, 2, 0x7f, 0x80, 0xff, 0x1b, 0x22)), {
      minLength: 1,
    });
    const property = fc.asyncProperty(fc.constantFrom(...recorded), damage, async ({ value }, changes) => {
      const bytes = Buffer.from(value!);
      for (const [at, byte] of changes) bytes[5 + (at % (bytes.length - 5))] = byte;
      expect([undefined, 'MALFORMED_EVENT']).toContain((await read(bytes)).reject);
    });
    await fc.assert(property, { seed: 1, numRuns: 2000 });
  });
});

describe('is an outage, which passes:', () => {
  test.each([
    ['reset', 'does not answer'],
    [500, 'HTTP 500'],
    [429, 'HTTP 429'],
  ] as const)('the failure %s', async (failure, message) => {
    const readOrders = reader(orders, settings, registry.url);
    registry.failure = failure;
    const error = await readOrders(recorded[0]).catch((thrown) => thrown);
    expect([error instanceof OutageError, error.message]).toEqual([true, expect.stringContaining(message)]);
    registry.failure = undefined;
    expect(await readOrders(recorded[0])).toMatchObject([{ type: 'OrderPlaced' }]);
  });

  test('a wrong password, or a URL that leads to no registry', async () => {
    const through = (url) => reader(orders, settings, url)(recorded[0]);
    await expect(through(registry.url.replace('p%40', 'x'))).rejects.toThrow('refused the login');
    await expect(through(`${registry.url}/api`)).rejects.toThrow('HTTP 404 and no schema; check that its URL');
  });

  test('a password in a file that is then corrected', async () => {
    const file = secretFile(registry.url.replace('p%40', 'x'));
    const through = reader(orders, settings, secretOf({ URL_FILE: file.path }, 'URL'));
    await expect(through(recorded[0])).rejects.toThrow('refused the login');
    file.remove();
    await expect(through(recorded[0])).rejects.toThrow(OutageError);
    file.write(registry.url);
    expect(await through(recorded[0])).toEqual(await reader(orders, settings, registry.url)(recorded[0]));
  });
});

test.each([
  '127.0.0.1:8081',
  'http://u:se/cret@127.0.0.1',
  'http://u:12/cret@127.0.0.1',
  'http://127.0.0.1:1,http://127.0.0.1:2',
])('the URL %s is refused, and not shown', (url) =>
  expect(() => reader(orders, settings, url)).toThrow(/^(?!.*cret).*SCHEMA_REGISTRY_URL/),
);
