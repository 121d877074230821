import { UsageError } from '../../../core/errors.ts';
import { mirror } from '../../../index.ts';
import { checkTables } from '../../../runtime/check-tables.ts';
import { discardLetters, resubmitLetters } from '../../../runtime/resubmit.ts';
import { prune } from '../../../state/prune.ts';
import { startMirrors } from './support.ts';

const UNCHANGED = '__debezium_unavailable_value';
let lsn = 0;
/** As Debezium writes it without schemas. */
const change = (op, row, more = {}) => ({
  key: { id: row.id },
  payload: { op, before: op === 'd' ? row : null, after: op === 'd' ? null : row, source: { lsn: ++lsn, ts_ms: lsn } },
  ...more,
});
const truncation = () => ({ payload: { op: 't', source: { ts_ms: ++lsn } } });
function keyChange(from, row) {
  const deletion = change('d', { id: from }, { headers: { '__debezium.newkey': `{"id":${row.id}}` } });
  lsn--;
  return [deletion, change('c', row, { headers: { '__debezium.oldkey': `{"id":${from}}` } })];
}

const FAMILY = `CREATE TABLE parents (id int PRIMARY KEY, login text NOT NULL UNIQUE, note text CHECK (note <> 'bad'));
  CREATE TABLE children (id int PRIMARY KEY, parent int REFERENCES parents ON DELETE CASCADE, note text)`;
const family = () =>
  startMirrors(
    FAMILY,
    ['parents', 'children'].map((table) => mirror(table, { table, metadata: 'debezium' })),
  );
const parent = (id, login = `user${id}`, note = '') => ({ id, login, note });
const child = (id, parent, note = '') => ({ id, parent, note });

test('a child waits for its parent, a deletion for the children, and a unique value for its holder', async () => {
  const { send, rows, unfinished } = await family();
  expect(await send('children', change('c', child(1, 1)))).toEqual(['waiting:PARENT_MISSING']);
  const outcomes = await send('parents', change('c', parent(1)), change('c', parent(2, 'user1')));
  expect([...outcomes, ...(await send('parents', change('d', { id: 1 })))]).toEqual([
    'created',
    'waiting:VALUE_TAKEN',
    'waiting:CHILDREN_REMAIN',
  ]);
  expect(await rows('children')).toEqual(['(1,1,"")']);
  await send('children', change('d', { id: 1 }));
  expect([await rows('parents'), await unfinished()]).toEqual([['(2,user1,"")'], []]);
});

test('G12: the values of a discarded letter go from the notes too', async () => {
  const { send, db, engine } = await family();
  await send('children', change('c', child(1, 9, 'Sekretova')));
  await db.rows(`UPDATE pin_stream.waiting SET attempts = 9, due_at = now(), try_at = now()`);
  await send('parents', change('c', parent(3)));
  const notes = () => db.count(`pin_stream.mirror_notes WHERE content LIKE '%Sekretova%'`);
  expect([await discardLetters(engine, {}), await notes()]).toEqual([1, 1]);
  await prune(engine.database, { inbox: 1e9, deadLetters: 0 });
  expect(await notes()).toBe(0);
});

test('a unique index counts with its expression, its condition and its type', async () => {
  const { send } = await startMirrors(
    `CREATE EXTENSION citext; CREATE TABLE t (id int PRIMARY KEY, mail text, live boolean, nick citext UNIQUE);
     CREATE UNIQUE INDEX ON t (lower(mail)) WHERE live`,
    [mirror('t', { table: 't' })],
  );
  const row = (id, mail, live, nick?) => ({ payload: { id, mail, live, nick } });
  expect(await send('t', row(1, 'A', true, 'ann'))).toEqual(['created']);
  expect(
    await send('t', row(1, 'a', true, 'Ann'), row(2, 'A', false), row(3, 'A', true), row(4, null, true, 'ANN')),
  ).toEqual(['updated', 'created', 'waiting:VALUE_TAKEN', 'waiting:VALUE_TAKEN']);
});

test('an event that waits for ever is passed, and its large value is kept', async () => {
  const { send, rows, unfinished, db } = await family();
  await send('children', change('c', child(1, 99, 'large')), change('u', child(1, 1, UNCHANGED)));
  await send('parents', change('c', parent(1)));
  expect([await rows('children'), await unfinished(), await db.count('pin_stream.mirror_notes')]).toEqual([
    ['(1,1,large)'],
    [],
    0,
  ]);
});

test('a dead letter holds an event that may count on its values, and never lands on top of a whole one', async () => {
  const { send, rows, unfinished, engine, db } = await family();
  await send(
    'parents',
    ...[1, 2].flatMap((id) => [change('c', parent(id)), change('u', parent(id, undefined, 'bad'))]),
  );
  expect(
    await send('parents', change('u', parent(1, 'new', UNCHANGED)), change('u', parent(2, 'other', 'good'))),
  ).toEqual(['waiting:EARLIER_EVENTS_FIRST', 'updated']);
  await db.rows('ALTER TABLE parents DROP CONSTRAINT parents_note_check');
  await resubmitLetters(engine, {});
  expect([await rows('parents'), await unfinished()]).toEqual([['(1,new,bad)', '(2,other,good)'], []]);
});

test.each([
  ['the old key', [0, 1]],
  ['the new key', [1, 0]],
])('a changed key keeps its large values, its unique one and its children, when %s is read first', async (_, order) => {
  const { send, rows, unfinished } = await family();
  await send('parents', change('c', parent(1, 'ann', 'large')));
  await send('children', change('c', child(1, 1)));
  const halves = keyChange(1, parent(2, 'ann', UNCHANGED));
  for (const index of order) await send('parents', halves[index]);
  await send('children', change('u', child(1, 2)));
  expect([await rows('parents'), await rows('children'), await unfinished()]).toEqual([
    ['(2,ann,large)'],
    ['(1,2,"")'],
    [],
  ]);
});

test('a key that has changed may be used again, by children that are read first', async () => {
  const { send, rows, unfinished } = await family();
  await send('parents', change('c', parent(1, 'ann', 'large')));
  await send('children', change('c', child(1, 1)));
  const [deletion, creation] = keyChange(1, parent(2, 'ann', UNCHANGED));
  await send('parents', deletion, { ...deletion, payload: null }, change('c', parent(1, 'bob')), creation);
  expect([await rows('parents'), await unfinished()]).toEqual([['(1,bob,"")', '(2,ann,large)'], []]);
});

test('flattened changes of a key may come again before their first new half is read', async () => {
  const { send, rows, unfinished } = await family();
  const leaves = (from, to, ts) => ({
    key: { id: from },
    payload: null,
    headers: { '__debezium.newkey': `{"id":${to}}` },
    ts,
  });
  const arrives = (from, to, ts) => ({
    key: { id: to },
    payload: parent(to, 'ann', UNCHANGED),
    headers: { '__debezium.oldkey': `{"id":${from}}` },
    ts,
  });
  await send('parents', { key: { id: 1 }, payload: parent(1, 'ann', 'large') }, leaves(1, 2, 1000), leaves(1, 2, 5000));
  for (const ts of [1000, 5000]) await send('parents', arrives(1, 2, ts), leaves(2, 3, ts), arrives(2, 3, ts));
  expect([await rows('parents'), await unfinished()]).toEqual([['(3,ann,large)'], []]);

  // Once more, and the key in the middle is read before the first.
  await send('parents', arrives(1, 2, 60_000), leaves(2, 3, 60_000));
  await send('parents', leaves(1, 2, 60_000));
  await send('parents', arrives(2, 3, 60_000));
  expect([await rows('parents'), await unfinished()]).toEqual([['(3,ann,large)'], []]);
});

test('a flattened change of key that comes again never takes the large value of the row that has its old key now', async () => {
  const { send, rows, unfinished } = await family();
  const header = (name, id) => ({ headers: { [`__debezium.${name}`]: `{"id":${id}}` } });
  const put = (id, note, more = {}) => ({ key: { id }, payload: parent(id, `user${id}`, note), ...more });
  const gone = (id, more = {}) => ({ key: { id }, payload: null, ...more });
  const moved = (from, to) => [gone(to), gone(from, header('newkey', to)), put(to, UNCHANGED, header('oldkey', from))];
  // The key 1 is taken again, and the key 3 is not.
  const changes = [...moved(1, 2), put(1, 'second'), ...moved(3, 4)];
  await send('parents', put(1, 'first'), put(3, 'third'), ...changes);
  expect(await rows('parents')).toEqual(['(1,user1,second)', '(2,user2,first)', '(4,user4,third)']);
  await send('parents', ...changes);
  expect(await rows('parents')).toEqual(['(1,user1,second)', '(4,user4,third)']);
  expect(await unfinished()).toMatchObject([{ key: '2', code: 'VALUE_UNAVAILABLE' }]);
  await send('parents', put(2, 'first'));
  expect([await rows('parents'), await unfinished()]).toEqual([expect.arrayContaining(['(2,user2,first)']), []]);

  // Two rows do take one way, and the new key's partition is read first.
  const [freed, leaves, arrives] = moved(5, 6);
  await send('parents', put(5, 'fifth'), arrives, freed, arrives);
  await send('parents', leaves);
  await send('parents', put(5, 'sixth'), leaves);
  expect(await unfinished()).toMatchObject([{ key: '6', code: 'VALUE_UNAVAILABLE' }]);
});

test('a value that Debezium left out and the table lacks is not guessed', async () => {
  const { send, rows } = await family();
  expect(await send('parents', change('u', parent(1, 'ann', UNCHANGED)))).toEqual(['waiting:VALUE_UNAVAILABLE']);
  expect([await send('parents', change('r', parent(1, 'ann', 'large'))), await rows('parents')]).toEqual([
    ['created'],
    ['(1,ann,large)'],
  ]);
});

test('a null that may stand for a large value is not stored over it', async () => {
  const { send, db } = await startMirrors('CREATE TABLE t (id int PRIMARY KEY, weights real[])', [
    mirror('t', { table: 't', metadata: 'debezium' }),
  ]);
  const weights = Array.from({ length: 1000 }, (_, index) => index / 8);
  await send('t', ...[weights, weights, [1], weights].map((each, id) => change('c', { id, weights: each })));
  const nulled = (id) => change('u', { id, weights: null });
  const full = { key: { id: 1 }, payload: { ...nulled(1).payload, before: { id: 1, weights } } };
  const UNSURE = 'waiting:VALUE_UNAVAILABLE';
  expect(await send('t', nulled(0), full, nulled(2))).toEqual([UNSURE, 'updated', 'updated']);
  await send('t', nulled(0));
  expect(await send('t', ...keyChange(3, { id: 4, weights: null }).reverse())).toEqual([UNSURE, 'deleted']);
  expect(await db.rows('SELECT id FROM t WHERE weights IS NOT NULL')).toEqual([{ id: 0 }]);
  await db.rows('UPDATE t SET weights = NULL');
  expect(await send('t', nulled(0))).toEqual(['updated']);
});

test('a value that children refer to changes once they have left it', async () => {
  const { send, rows, unfinished } = await startMirrors(
    `CREATE TABLE teams (id int PRIMARY KEY, code text UNIQUE);
     CREATE TABLE members (id int PRIMARY KEY, team text REFERENCES teams (code) ON DELETE CASCADE)`,
    ['teams', 'members'].map((table) => mirror(table, { table, metadata: 'debezium' })),
  );
  await send('teams', change('c', { id: 1, code: 'a' }));
  await send('members', change('c', { id: 1, team: 'a' }));
  expect(await send('teams', change('u', { id: 1, code: 'b' }))).toEqual(['waiting:CHILDREN_REMAIN']);
  await send('members', change('d', { id: 1 }));
  expect([await rows('teams'), await unfinished()]).toEqual([['(1,b)'], []]);
});

test('a foreign key that could make a row follow the wrong parent stops its mirror', async () => {
  const { send, rows, db } = await startMirrors(
    `CREATE TABLE teams (id int PRIMARY KEY, code text UNIQUE, UNIQUE (id, code));
     CREATE TABLE members (id int PRIMARY KEY, team text REFERENCES teams (code) ON UPDATE CASCADE,
       lead int REFERENCES teams ON UPDATE SET NULL, code text, FOREIGN KEY (lead, code) REFERENCES teams (id, code) ON UPDATE CASCADE)`,
    ['teams', 'members'].map((table) => mirror(table, { table, metadata: 'debezium' })),
  );
  await send('teams', change('c', { id: 1, code: 'a' }));
  // The members' topic is ahead: this one belongs to the team that takes the code later.
  const member = change('c', { id: 1, team: 'a' });
  await expect(send('members', member)).rejects.toThrow(
    /members_team_fkey of members acts ON UPDATE.*drop the foreign key/,
  );
  await db.rows('ALTER TABLE members DROP CONSTRAINT members_team_fkey');
  await send('members', member);
  await send('teams', change('u', { id: 1, code: 'b' }), change('c', { id: 2, code: 'a' }));
  expect(await rows('members')).toEqual(['(1,a,,)']);
});

test('a record that cannot be decoded holds its composite key, and a truncation that is refused pauses', async () => {
  const { send } = await startMirrors(
    `CREATE TABLE t (a int, b int, note text, PRIMARY KEY (b, a));
     CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE EXCEPTION ''no''; END';
     CREATE TRIGGER refuse BEFORE TRUNCATE ON t EXECUTE FUNCTION refuse()`,
    [mirror('t', { table: 't', metadata: 'debezium' })],
    { topics: { t: { maxEventBytes: '1KiB' } } },
  );
  const noted = (note) => change('u', { a: 1, b: 2, note }, { key: { a: 1, b: 2 } });
  expect(await send('t', noted('old'), noted('new'.repeat(500)), noted(UNCHANGED))).toEqual([
    'created',
    expect.stringContaining('EVENT_TOO_LARGE'),
    'waiting:EARLIER_EVENTS_FIRST',
  ]);
  await expect(send('t', truncation())).rejects.toThrow('keeps t from being truncated');
});

test('a truncation takes the rows before it, also those that wait or still have children, and none after it', async () => {
  const { send, rows, unfinished, tryWaiting, engine } = await family();
  await send('parents', ...[1, 2, 3].map((id) => change('c', parent(id))));
  await send('children', change('c', child(1, 1)), change('c', child(2, 2)), change('c', child(3, 4)));
  await send('parents', truncation(), change('c', parent(2, 'again')));
  expect(await rows('parents')).toEqual(['(1,user1,"")', '(2,again,"")']);
  await send('children', truncation());
  await send('parents', change('c', parent(4)));
  await tryWaiting();
  expect([await rows('parents'), await rows('children'), await unfinished()]).toEqual([
    ['(2,again,"")', '(4,user4,"")'],
    [],
    [],
  ]);

  engine.partitionCounts.set('parents', async () => 2);
  await expect(send('parents', truncation())).rejects.toThrow('parents has a truncation and 2 partitions');
});

test('plain rows: a field that is left out is not set, a tombstone deletes, and other columns stay', async () => {
  const { send, rows, db } = await startMirrors(
    `CREATE TABLE t (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, title text, status text DEFAULT 'new', price numeric, doc jsonb, ours text,
       twice numeric GENERATED ALWAYS AS (2 * price) STORED)`,
    [mirror('t', { table: 't', columns: { name: 'title' }, ignore: ['secret'] })],
  );
  const payload =
    '{"id":9007199254740993,"name":"a","status":"paid","price":12345678901234567.89,"doc":"text","secret":1,"twice":0}';
  await send('t', { key: '9007199254740993', payload }, { key: '2', payload: { id: 2 } });
  expect(await rows('t')).toEqual([
    '(2,,new,,,,)',
    '(9007199254740993,a,paid,12345678901234567.89,"""text""",,24691357802469135.78)',
  ]);
  await db.rows(`UPDATE t SET ours = 'kept'`);
  expect(await send('t', { key: '9007199254740993', payload: { price: 1 } }, { key: '02', payload: null })).toEqual([
    'updated',
    'deleted',
  ]);
  expect(await rows('t')).toEqual(['(9007199254740993,,new,1,,kept,2)']);
});

test('plain rows: a field that is left out takes any constant default', async () => {
  const { send, rows } = await startMirrors(
    `CREATE TABLE t (id int PRIMARY KEY, name varchar(9) DEFAULT NULL, tags text[] DEFAULT ARRAY[]::text[], n int DEFAULT -1)`,
    [mirror('t', { table: 't' })],
  );
  await send('t', { payload: { id: 1, name: 'a', tags: ['b'], n: 5 } }, { payload: { id: 1 } });
  expect(await rows('t')).toEqual(['(1,,{},-1)']);
});

test('a new value for an identity column is refused, and not passed over', async () => {
  const { send } = await startMirrors('CREATE TABLE t (id int PRIMARY KEY, n int GENERATED ALWAYS AS IDENTITY)', [
    mirror('t', { table: 't' }),
  ]);
  expect(await send('t', ...[7, 7, 8].map((n) => ({ payload: { id: 1, n } })))).toEqual([
    'created',
    'updated',
    expect.stringContaining('DATA_REFUSED'),
  ]);
});

test("a new worker knows that a topic's keys are not those of its rows", async () => {
  const pipelines = [mirror('t', { table: 't' })];
  const { send, rows } = await startMirrors('CREATE TABLE t (id int PRIMARY KEY)', pipelines);
  await send('t', { key: '7', payload: { id: 1 } }, { key: '8', payload: { id: 7 } });
  Object.assign(pipelines[0].state, mirror('t', { table: 't' }).state);
  expect(await send('t', { key: '7', payload: null })).toEqual([expect.stringContaining('DATA_REFUSED')]);
  expect(await rows('t')).toEqual(['(1)', '(7)']);
});

test("a tombstone whose key may not be the row's is a dead letter", async () => {
  const { send, rows, unfinished } = await startMirrors('CREATE TABLE t (id text PRIMARY KEY)', [
    mirror('t', { table: 't' }),
  ]);
  await send('t', { key: 'a', payload: { id: 'a' } }, { key: '{"id":"a"}', payload: null });
  await send('t', { key: 'a', payload: { id: 'b' } }, { key: 'a', payload: null });
  expect(await rows('t')).toEqual(['(a)', '(b)']);
  expect((await unfinished()).map(({ reason }) => reason)).toEqual([
    expect.stringContaining('keyFormat'),
    expect.stringContaining('keyFormat'),
  ]);
});

test('what cannot be read with certainty stops it with the cure, and a bad value harms only its row', async () => {
  const tables = `CREATE TABLE t (id int PRIMARY KEY, total numeric(12, 2), due timestamp, at timestamptz, clock time, bits varbit, n smallint, file bytea)`;
  const pipelines = [mirror('t', { table: 't', metadata: 'debezium' }), mirror('plain', { table: 't' })];
  const { send, rows, unfinished, db, engine } = await startMirrors(tables, pipelines);
  const doubts: [object, string][] = [
    [
      { total: 'B8Y=' },
      "The field total of t is a decimal that may be in base64, and has no schema: set the connector's decimal.handling.mode=string",
    ],
    [{ due: 1772355600250 }, 'time.precision.mode'],
    [{ clock: 1000 }, 'time.precision.mode'],
    [{ at: '2026-03-01T09:00:00' }, 'names no zone'],
    [{ due: '2026-03-01T09:00:00+03:00' }, 'has a zone'],
    [{ bits: 'BQ==' }, 'leading zeros'],
    [{ file: 'deadbeef' }, 'binary.handling.mode'],
    [{ rating: 5 }, 'The field "rating" of t has no column in t: add the column'],
  ];
  for (const [fields, line] of doubts) await expect(send('t', change('c', { id: 1, ...fields }))).rejects.toThrow(line);
  await expect(send('plain', { payload: { id: 1, due: 1772355600250731 } })).rejects.toThrow('a number with no unit');
  await expect(send('plain', change('c', { id: 1 }))).rejects.toThrow("metadata: 'debezium'");
  await expect(send('t', change('c', { id: 1 }, { key: { n: 1 } }))).rejects.toThrow(
    'The key of t is (n), and the primary key of t is (id)',
  );
  const events = doubts.map(([fields]) => ({
    type: 'c',
    key: null,
    payload: { op: 'c', after: { id: 1, ...fields }, unchanged: [] },
  }));
  expect(await pipelines[0].state.inspect!(events as any, { sql: engine.database })).toEqual(
    doubts.map(([, line]) => expect.stringContaining(line)),
  );

  await db.rows('ALTER TABLE t ADD rating int');
  const sound = { id: 1, total: '19.90', due: 1772355600250731, clock: 32400000001, rating: 5 };
  await send('t', change('c', { id: 2, n: 99_999 }), change('c', sound), change('c', { id: 3, at: 'tomorrow' }));
  expect(await rows('t')).toEqual(['(1,19.90,"2026-03-01 09:00:00.250731",,09:00:00.000001,,,,5)']);
  expect((await unfinished()).map(({ code, reason }) => `${code} ${reason}`).sort()).toEqual([
    'DATA_REFUSED Postgres refused the data with SQLSTATE 22003 (t, n)',
    'DATA_REFUSED The value for t.at is not a time in ISO 8601.',
  ]);
});

test('a value that its column would round is a dead letter, and one that it keeps is stored', async () => {
  const cases: [type: string, kept: string[], rounded: string[]][] = [
    ['numeric(6, 2)', ['19.9', '"19.9000"', '1234e-2', '"NaN"'], ['19.999', '1e-3', '"-.001"']],
    ['numeric(6)', ['12.0'], ['0.5']],
    ['cents[]', ['[1.5, null]'], ['[1, 1.001]', '"{1.001}"']],
    ['money', ['12.34'], ['12.345']],
    ['real', ['19.99', '19.989999771118164', '2097152.2', '1e30', '0'], ['16777217', '0.123456789']],
    [
      'float8',
      ['0.30000000000000004', '"0.10000000000000001"', '1e300'],
      ['9007199254740993', '0.12345678901234567891'],
    ],
    ['date', ['"2026-03-01T00:00:00.000Z"'], ['"2026-03-01T00:00:01"']],
    ['timestamp(3)', ['"2026-03-01T09:00:00.250000"'], ['"2026-03-01T09:00:00.2507"']],
    ['timestamptz(0)', ['"2026-03-01T09:00:00.000+03:00"'], ['"2026-03-01T09:00:00.5Z"']],
    ['timestamptz', ['"2026-03-01T09:00:00.2507311Z"'], []],
    ['time(1)', ['"09:00:00.5"', '"09:00:00+00"'], ['"09:00:00.55"', '"09:00:00+03"']],
    ['interval(1)', ['"PT1.5S"'], ['"PT1.55S"']],
    ['varchar(2)', ['"😀 "'], ['"ab "']],
  ];
  const { send, db, unfinished, engine } = await startMirrors(
    `CREATE DOMAIN cents AS numeric(6, 2);
     CREATE TABLE t (id numeric(4, 1) PRIMARY KEY, days interval day, ${cases.map(([type], at) => `c${at} ${type}`).join()})`,
    [mirror('t', { table: 't' })],
  );
  const values = cases.flatMap(([type, kept, rounded], at) =>
    [...kept, ...rounded].map((value) => ({ type, at, value, isKept: kept.includes(value) })),
  );
  const outcomes = await send(
    't',
    ...values.map(({ at, value }, id) => ({ payload: `{"id":${id},"c${at}":${value}}` })),
  );
  expect(values.map((each, id) => ({ ...each, isKept: outcomes[id] === 'created' }))).toEqual(values);
  const reasons = (await unfinished()).map(({ reason }) => reason);
  expect(reasons).toEqual(values.flatMap(({ isKept }) => (isKept ? [] : expect.stringContaining('would be rounded'))));
  expect(reasons).toContain('The value for t.c0 would be rounded or cut by numeric(6,2): widen the column.');
  expect(await send('t', { payload: { id: 0.01 } })).toEqual([expect.stringContaining('DATA_REFUSED')]);
  await expect(send('t', { payload: { id: 0, days: 'PT1S' } })).rejects.toThrow('make the column a plain interval');

  await db.rows('ALTER TABLE t ALTER c0 TYPE numeric');
  await resubmitLetters(engine, {});
  expect(await db.rows('SELECT c0::text FROM t WHERE id = 4')).toEqual([{ c0: '19.999' }]);
});

test('a default that may stand for a null stops it, until the column or the connector rules that out', async () => {
  const connector = { 'replace.null.with.default': false } as const;
  const { send, rows, db } = await startMirrors(
    `CREATE TABLE t (id int PRIMARY KEY, born date, n int, live boolean DEFAULT true, at timestamptz DEFAULT now())`,
    [
      mirror('t', { table: 't', metadata: 'debezium' }),
      mirror('told', { table: 't', metadata: 'debezium', connector }),
    ],
  );
  const fields = [
    { field: 'id', type: 'int32', optional: false, default: 0 },
    { field: 'born', type: 'int32', name: 'io.debezium.time.Date', optional: true, default: 7441 },
    { field: 'n', type: 'int32', optional: false, default: 5 },
    { field: 'live', type: 'boolean', optional: true },
  ];
  const schema = { type: 'struct', fields: [{ field: 'after', type: 'struct', fields }] };
  const typed = (id, born) => ({ payload: { schema, payload: change('c', { id, born, n: 5, live: true }).payload } });
  const stop = (field) => new RegExp(`The field ${field} of t has its default.*replace.null.with.default=false`);
  await send('t', typed(0, 7442), typed(1, null), change('c', { id: 2, live: false, at: '2026-03-01T09:00:00Z' }));
  await expect(send('t', typed(3, 7441))).rejects.toThrow(stop('born'));
  await expect(send('t', change('c', { id: 3, live: true }))).rejects.toThrow(stop('live'));
  await expect(send('t', change('c', { id: 3, at: '1970-01-01T00:00:00.000000Z' }))).rejects.toThrow(stop('at'));
  expect(await rows('t')).toHaveLength(3);

  expect(await send('told', typed(3, 7441))).toEqual(['created']);
  await db.rows('ALTER TABLE t ALTER live SET NOT NULL');
  expect(await send('t', change('c', { id: 4, live: true }))).toEqual(['created']);
});

test('a table that is missing pauses it, and one without a key, or a wrong option, is refused', async () => {
  const { send, db, engine } = await startMirrors('', [mirror('t', { table: 't' })]);
  await expect(send('t', { payload: { id: 1 } })).rejects.toThrow(
    'The table t does not exist, so the mirror of t pauses: create it.',
  );
  await db.rows('CREATE TABLE t (id int)');
  await expect(checkTables(engine)).rejects.toEqual(
    new UsageError('The table t has no primary key, so it cannot be a mirror: give it one.'),
  );
  await db.rows('ALTER TABLE t ADD PRIMARY KEY (id)');
  expect(await send('t', { payload: { id: 1 } })).toEqual(['created']);
  expect(() => mirror('t', { table: 't', ignored: [] } as any)).toThrow(
    'The mirror of t has a wrong option: Unrecognized key: "ignored".',
  );
});
