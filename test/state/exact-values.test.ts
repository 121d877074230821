import * as fc from 'fast-check';
import type { Database } from '../../core/postgres/database.ts';
import { openEmbeddedDatabase } from '../../core/postgres/embedded-database.ts';
import { table } from '../../index.ts';
import { RowMemory } from '../../state/tables/row-memory.ts';
import { startPgBouncer } from '../services/pgbouncer.ts';
import { connect, databaseWith, ODD_SETTINGS, runBatch } from './batches.ts';

/** Values as Postgres spells them, most of which JavaScript spells otherwise or not at all. */
const AWKWARD = {
  text: ['', 'NULL', 'Ёж 😀 \\ "{a,b}" \'\n'],
  uuid: ['ffffffff-ffff-ffff-ffff-ffffffffffff'],
  numeric: ['12345678901234567890.01234567890', 'NaN', '-Infinity', '1.00'],
  date: ['2026-03-01', '0044-03-15 BC', '5874897-12-31', 'infinity'],
  bigint: ['-9223372036854775808', '9007199254740993'],
  smallint: ['-32768'],
  integer: ['2147483647'],
  real: ['-0', 'NaN', '3.4028235e38', '1e-45', '0.1'],
  'double precision': ['-0', 'NaN', '-Infinity', '5e-324', '0.30000000000000004'],
  boolean: ['true', 'false'],
  timestamptz: [
    '2026-03-01 09:00:00.123456Z',
    '1969-12-31 23:59:59.999999Z',
    '1850-01-01 00:00:00.000001Z',
    '0001-02-29 12:00:00.5Z BC',
    '4713-01-01 00:00Z BC',
    '294276-12-30 00:00:00.000001Z',
    'infinity',
    '-infinity',
  ],
  bytea: ['\\x', '\\x005c5c27ff80'],
  json: ['{ "b": 1.10, "a": 1e400,\n"b": "\\u0000" }', '[9007199254740993]', '"text"'],
  jsonb: ['{"id": 9007199254740993, "rate": 1.10}', '[0.1000000000000000055511]', '9007199254740993', '1e-400'],
};

const time = fc.date({ min: new Date('-004000-01-01'), max: new Date('+275000-01-01'), noInvalidDate: true });
const text = fc.string({ unit: 'binary' }).map((given) => given.replaceAll('\0', ''));
const document = fc.record(
  {
    text,
    long: fc.bigInt(2n ** 53n, 2n ** 64n).map((n) => n * 1000n + 1n),
    ratio: fc.double({ min: 1e-300, noDefaultInfinity: true, noNaN: true }),
  },
  { noNullPrototype: true },
);
const ANY = {
  text,
  uuid: fc.uuid(),
  numeric: fc.tuple(fc.bigInt(), fc.nat()).map(([whole, part]) => `${whole}.${part}`),
  date: fc.integer({ min: 1, max: 9999 }).map((year) => `${String(year).padStart(4, '0')}-02-03`),
  bigint: fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n),
  smallint: fc.integer({ min: -32768, max: 32767 }),
  integer: fc.integer(),
  real: fc.integer({ min: -999_999, max: 999_999 }).map((n) => n / 1000),
  'double precision': fc.double(),
  boolean: fc.boolean(),
  timestamptz: time,
  bytea: fc.uint8Array().map((bytes) => Buffer.from(bytes)),
  json: document,
  jsonb: document,
  mood: fc.constantFrom('sad', 'so, "so"'),
};

/** Each column is named after its type. */
const TYPES = Object.keys(ANY).flatMap((type) => [type, `${type}[]`]);
const columns = Object.fromEntries(
  TYPES.map((type) => [type, type.startsWith('mood') ? { enum: `${type}?` } : `${type}?`]),
);
const things = table({ name: 'things', key: 'id', columns: { id: 'integer', n: 'integer?', ...(columns as {}) } });
const documents = table({
  name: 'documents',
  key: 'id',
  columns: { id: 'text', sure: 'jsonb', maybe: 'jsonb?', raw: 'json?' },
});
const SCHEMA = `CREATE TYPE mood AS ENUM ('sad', 'so, "so"');
  CREATE TABLE things (id integer PRIMARY KEY, n integer, ${TYPES.map((type) => `"${type}" ${type}`).join()});
  CREATE TABLE documents (id text PRIMARY KEY, sure jsonb NOT NULL, maybe jsonb, raw json)`;

const databases: Record<string, Database> = {};
const cleanUps: (() => Promise<unknown>)[] = [];
beforeAll(async () => {
  const odd = await databaseWith(ODD_SETTINGS);
  const other = await databaseWith({ ...ODD_SETTINGS, DateStyle: 'German', TimeZone: 'America/St_Johns' });
  const pooler = await startPgBouncer(other.url);
  Object.assign(databases, {
    Postgres: connect(odd.url),
    PgBouncer: connect(pooler.url),
    PGlite: await openEmbeddedDatabase(),
  });
  cleanUps.push(
    ...Object.values(databases).map((each) => () => each.close()),
    () => pooler.remove(),
    () => odd.drop(),
    () => other.drop(),
  );
  // PGlite's one session has our encoding already, and its version has only conforming strings.
  for (const [name, value] of Object.entries(ODD_SETTINGS))
    if (!['client_encoding', 'standard_conforming_strings'].includes(name))
      await databases.PGlite!.query(`SET ${name} = '${value}'`);
  for (const database of Object.values(databases)) await database.query(SCHEMA);
});
afterAll(async () => {
  for (const cleanUp of cleanUps) await cleanUp();
});

describe.each(['Postgres', 'PgBouncer', 'PGlite'])('G15 on %s with odd settings', (name) => {
  let database: Database;
  beforeEach(async () => {
    database = databases[name]!;
    await database.query('TRUNCATE things, documents');
  });
  const spelled = (where: string) =>
    database.query(`SELECT ${TYPES.map((type) => `"${type}"::text`).join()} FROM things WHERE ${where} ORDER BY id`);

  test('a remembered row is just what a read gives', async () => {
    const texts = ['"', '""', ' " ', '\\', '\\"', ',', '(', ')', '(,)', ' ', '") " ("', ...AWKWARD.text];
    const values = {
      ...AWKWARD,
      text: texts,
      timestamp: ['2026-03-01 09:00:00.123456', 'infinity'],
      mood: ['so, "so"'],
    };
    // An array of an enum is never remembered.
    const types = [...TYPES.filter((type) => type !== 'mood[]'), 'timestamp', 'timestamp[]'];
    const declared = Object.fromEntries(types.map((type) => [type, columns[type] ?? `${type}?`]));
    const kept = table({ name: 'kept', key: 'id', columns: { ...(declared as {}), id: 'text' } });
    await database.query(`CREATE TABLE kept (id text PRIMARY KEY, ${types.map((type) => `"${type}" ${type}`).join()})`);
    const casts = types.map((type, index) => `$${index + 2}::text${type.endsWith('[]') ? '[]' : ''}::${type}`);
    for (const [index, id] of texts.entries()) {
      const row = types.map((type) => {
        const own = [...values[type.replace('[]', '')], null];
        if (index === 0) return null;
        return type.endsWith('[]') ? own.slice((index - 1) % (own.length + 1)) : own[(index - 1) % own.length];
      });
      await database.query(`INSERT INTO kept VALUES ($1, ${casts.join()})`, [id, ...row]);
    }

    const rows = new RowMemory(2 ** 20);
    const read = await runBatch(database, kept, texts, undefined, { rows, trust: false });
    expect(read.map(({ id }) => id)).toEqual(texts);
    expect(texts.filter((id) => !rows.recall(id))).toEqual([]);
    expect(await runBatch(database, kept, texts, undefined, { rows, trust: true })).toEqual(read);

    await runBatch(database, kept, texts, (row) => ({ ...row, text: `${row.text}"` }), { rows, trust: true });
    const written = await runBatch(database, kept, texts);
    expect(await runBatch(database, kept, texts, undefined, { rows, trust: true })).toEqual(written);

    // A row that has outgrown the memory fails one batch, and is read from then on.
    await runBatch(database, kept, [','], (row) => ({ ...row, text: 'x'.repeat(20_000) }), { rows, trust: true });
    await runBatch(database, kept, [','], undefined, { rows, trust: false });
    expect(rows.recall(',')).toBeUndefined();
  });

  test('any value of any type comes back as it was inserted or updated', async () => {
    const fields = Object.entries(ANY).flatMap(([type, value]: [string, fc.Arbitrary<unknown>]) => [
      [type, fc.option(value)],
      [`${type}[]`, fc.option(fc.array(fc.option(value), { maxLength: 3 }))],
    ]);
    const row = fc.record(Object.fromEntries(fields)).map((values) => ({ ...values, id: 1, n: null }));
    const roundTrip = fc.asyncProperty(row, row, async (inserted, updated) => {
      const changes = [inserted, updated, null];
      const seen: unknown[] = [];
      for (const change of changes) seen.push(...(await runBatch(database, things, ['1'], () => change)));
      expect(seen).toEqual([undefined, inserted, updated]);
    });
    await fc.assert(roundTrip, { seed: 15, numRuns: 30 });
  });

  test('awkward values stay through a rule, an update and a copy to other rows', async () => {
    const ids = ['0', '1', '2', '3', '4', '5', '6', '7'];
    await database.query('INSERT INTO things (id, n) SELECT generate_series(0, 7), 0');
    for (const [type, values] of Object.entries(AWKWARD)) {
      await database.query(
        `UPDATE things SET "${type}" = ($1::text[])[id % $2 + 1]::${type},
         "${type}[]" = CASE id WHEN 0 THEN array_fill(($1::text[])[1], '{2,2}', '{0,-1}') ELSE $1 END::${type}[]`,
        [values, values.length],
      );
    }
    const before = await spelled('true');

    const seen = await runBatch(database, things, ids, (stored) => ({ ...stored, n: stored.n + 1 }));
    await database.query('INSERT INTO things (id) SELECT generate_series(20, 27)');
    await runBatch(
      database,
      things,
      ids.flatMap((id) => [`1${id}`, `2${id}`]),
      (_, { key }) => ({ ...seen[key % 10], id: Number(key) }),
    );
    const sameTable = table({ name: 'things', key: 'id', columns: { id: 'integer', ...(columns as {}) } });
    await database.transaction(async (sql) => sameTable.update(sql, await things.lock(sql, 'id', ids)));

    expect(await spelled('n = 1')).toEqual(before);
    expect(await spelled('id / 10 = 1')).toEqual(before);
    expect(await spelled('id / 10 = 2')).toEqual(before);
  });

  test('a statement outside a transaction reads exactly, and takes back what it read', async () => {
    const literals = `timestamptz '1850-03-01 09:00:00.123456Z', timestamptz '-infinity', 0.1::float8 + 0.2, '-0'::float8,
      jsonb '{"id": 9007199254740993}', decode('5c00ff', 'hex'), text 'Ёж 😀'`;
    const [row] = await database.query<any>(
      `SELECT *, interval '1 day 2 hours' AS span FROM (VALUES (${literals})) AS given (at, never, sum, zero, document, bytes, name)`,
    );
    const { span, ...values } = row;
    expect({ ...span }).toEqual({ days: 1, hours: 2 });
    expect(values).toEqual({
      at: new Date('1850-03-01T09:00:00.123Z'),
      never: new Date(-8.64e15),
      sum: 0.1 + 0.2,
      zero: -0,
      document: { id: 9007199254740993n },
      bytes: Buffer.from([0x5c, 0, 0xff]),
      name: 'Ёж 😀',
    });
    const same = `SELECT ($1, $2, $3, $4, $5, $6, $7) = (${literals}) AS same`;
    expect(await database.query(same, Object.values(values))).toEqual([{ same: true }]);
  });

  test('a document that is changed, also in place, keeps the numbers that were not', async () => {
    const stored = '{"n": 0, "id": 9007199254740993, "big": 1000000000000000000000, "rate": 0.1000000000000000055511}';
    await database.query(`INSERT INTO documents VALUES ('a', $1, $1)`, [stored]);
    const [{ maybe }] = await runBatch(database, documents, ['a'], (row) => {
      row.sure.n++;
      return { ...row, maybe: { ...row.maybe, n: 2 } };
    });
    expect([maybe.id, maybe.big, String(maybe.rate), maybe.rate * 2]).toEqual([
      9007199254740993n,
      1e21,
      '0.1000000000000000055511',
      0.2,
    ]);
    expect(await database.query('SELECT sure::text, maybe::text FROM documents')).toEqual([
      { sure: stored.replace('0', '1'), maybe: stored.replace('0', '2') },
    ]);
  });

  test("JSON's null and SQL's NULL stay apart", async () => {
    await database.query(
      `INSERT INTO documents VALUES ('a', 'null', 'null', ' 1.10'), ('b', '1.10', NULL, 'null'), ('c', '1', '1', '1')`,
    );
    const cleared = { sure: null, maybe: null, raw: JSON.rawJSON('null') };
    await runBatch(database, documents, ['a', 'b', 'c', 'd'], (row, { key }) =>
      key < 'c' ? { ...row } : { ...cleared, id: key },
    );
    await database.transaction(async (sql) => documents.update(sql, await documents.lock(sql, 'id', ['b', 'c'])));
    expect(await database.query('SELECT sure::text, maybe::text, raw::text FROM documents ORDER BY id')).toEqual([
      { sure: 'null', maybe: 'null', raw: ' 1.10' },
      { sure: '1.10', maybe: null, raw: 'null' },
      { sure: 'null', maybe: null, raw: 'null' },
      { sure: 'null', maybe: null, raw: 'null' },
    ]);
  });

  test('a time that is rebuilt keeps its microseconds, and one that is moved or copied over does not', async () => {
    await database.query(
      `INSERT INTO things (id, timestamptz) SELECT generate_series(1, 3), '2026-03-01 09:00:00.123456Z'`,
    );
    const [{ exact }] = await database.query<any>(`SELECT timestamptz '2026-03-01 09:00:00.123Z' AS exact`);
    await runBatch(database, things, ['1', '2', '3'], (row, { key }) => {
      if (key === '2') row.timestamptz.setUTCMilliseconds(500);
      return { ...row, timestamptz: { 1: new Date(row.timestamptz), 2: row.timestamptz, 3: exact }[key] };
    });
    const fractions = await database.query<any>(
      `SELECT to_char("timestamptz", 'US') AS micros FROM things ORDER BY id`,
    );
    expect(fractions.map(({ micros }) => micros)).toEqual(['123456', '500000', '123000']);
  });
});

test('only changed columns are written, by a bounded number of statements', async () => {
  const database = databases.Postgres!;
  const names = ['a', 'b', 'c', 'd', 'e'];
  const wide = table({
    name: 'wide',
    key: 'id',
    columns: Object.fromEntries(['id', ...names].map((name) => [name, 'integer'])),
  });
  await database.query(`CREATE TABLE wide (id integer PRIMARY KEY, ${names.map((name) => `${name} integer DEFAULT 0`).join()});
    INSERT INTO wide VALUES (1); CREATE TABLE writes (statement text);
    CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO writes VALUES (current_query()); RETURN NULL; END';
    CREATE TRIGGER note AFTER UPDATE OF id, e ON wide FOR EACH ROW EXECUTE FUNCTION note()`);
  for (let changed = 0; changed < 32; changed++) {
    const raise = (row: any) =>
      Object.fromEntries(names.map((name, bit) => [name, row[name] + ((changed >> bit) & 1)]));
    await runBatch(database, wide, ['1'], (row) => ({ ...row, ...raise(row) }));
    if (changed === 8) expect(await database.query('TABLE writes')).toEqual([]);
  }
  expect(await database.query('TABLE wide')).toEqual([{ id: 1, a: 16, b: 16, c: 16, d: 16, e: 16 }]);
  expect(await database.query('SELECT DISTINCT statement FROM writes')).toHaveLength(1);
});
