/** G3 under `table` and `rows`: whatever a table has, a batch ends as its events would one at a time. */
import { Random, rows, table } from '../../index.ts';
import { createDatabase, type ScratchDatabase } from '../support/database.ts';
import { connect, runBatch, settle } from './batches.ts';

let db: ScratchDatabase;
let database;
beforeAll(async () => {
  db = await createDatabase();
  await db.rows(`ALTER DATABASE ${db.name} SET synchronous_commit = off`);
});
beforeEach(() => void (database = connect(db.url, 1)));
afterEach(() => database.close());
afterAll(() => db.drop());

const columns = { id: 'integer', n: 'integer?', other: 'integer?', login: 'text?', extra: 'integer?' } as const;
const items = table({ name: 'items', key: 'id', columns });
const parents = table({ name: 'parents', key: 'id', columns: { id: 'integer' } });
const withParent = rows({ parent: [parents, (event: any) => event.parent], item: [items, (event) => event.key] });

const trigger = (
  when,
  body,
) => `CREATE FUNCTION act() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN ${body}; RETURN coalesce(NEW, OLD); END $$;
  CREATE TRIGGER act ${when} ON items FOR EACH ROW EXECUTE FUNCTION act()`;
const LOG = `INSERT INTO log (line) VALUES (concat(TG_OP, OLD, NEW))`;
const alter = (change) => `ALTER TABLE items ${change}`;

test.each([
  ['nothing', ''],
  ['a CHECK', alter('ADD CHECK (n BETWEEN -4 AND 4)')],
  ['NOT NULL', alter('ALTER login SET NOT NULL')],
  ['a length', alter('ALTER login TYPE varchar(1)')],
  ['a domain', `CREATE DOMAIN small AS integer CHECK (VALUE < 5); ${alter('ALTER n TYPE small')}`],
  ['a default', alter('ALTER extra SET DEFAULT 7')],
  ['a generated column', alter('DROP extra, ADD extra integer GENERATED ALWAYS AS (60 / (n - 3)) STORED')],
  ['a unique column', alter('ADD UNIQUE (login)')],
  ['a deferred unique column', alter('ADD UNIQUE (login) DEFERRABLE INITIALLY DEFERRED')],
  ['a unique expression on some rows', 'CREATE UNIQUE INDEX ON items (lower(login)) WHERE n >= 0'],
  ['an exclusion', alter('ADD EXCLUDE (other WITH =)')],
  ['a foreign key to itself', alter('ADD FOREIGN KEY (other) REFERENCES items')],
  ['a cascade to itself', alter('ADD FOREIGN KEY (other) REFERENCES items ON DELETE CASCADE')],
  ['a foreign key', alter('ADD FOREIGN KEY (other) REFERENCES parents')],
  ['a deferred foreign key', alter('ADD FOREIGN KEY (other) REFERENCES parents INITIALLY DEFERRED')],
  ['a foreign key that sets null', alter('ADD FOREIGN KEY (other) REFERENCES parents ON DELETE SET NULL')],
  ['a trigger before', trigger('BEFORE INSERT OR UPDATE OR DELETE', `${LOG}; IF NEW.n > 3 THEN NEW.n = 0; END IF`)],
  [
    'a trigger after',
    trigger('AFTER INSERT OR UPDATE OR DELETE', `${LOG}; ASSERT (SELECT coalesce(sum(n), 0) FROM items) < 6`),
  ],
  ['a trigger that changes other rows', trigger('AFTER INSERT', 'UPDATE items SET n = n + 1 WHERE id <> NEW.id')],
])('a table with %s', async (name, definition) => {
  await db.rows(`DROP SCHEMA public CASCADE; CREATE SCHEMA public;
    CREATE TABLE parents (id integer PRIMARY KEY); CREATE TABLE log (id serial, line text);
    CREATE TABLE items (id integer PRIMARY KEY, n integer, other integer, login text, extra integer); ${definition}`);
  const random = new Random(name.length);
  const events = Array.from({ length: 90 }, () => ({
    key: String(random.below(4)),
    parent: random.below(4),
    hasParent: random.pick([true, true, false, undefined, undefined, undefined, undefined]),
    isDelete: random.below(6) === 0,
    add: random.below(7) - 3,
    fields: random.pick([
      {},
      { other: random.pick([0, 1, 2, 3, null]) },
      { login: random.pick(['a', 'A', 'b', 'c', 'dd', null]) },
    ]),
  }));
  const rule = ({ item }, event) => ({
    parent: event.hasParent ? { id: event.parent } : event.hasParent === false ? null : undefined,
    item: event.isDelete
      ? null
      : { id: Number(event.key), login: event.key, ...item, n: (item?.n ?? 0) + event.add, ...event.fields },
  });
  async function run(size) {
    await db.rows('TRUNCATE items, parents, log');
    const seen = await settle(database, withParent, events, rule, size);
    const stored = await db.rows(`SELECT ARRAY(SELECT items::text FROM items ORDER BY id) AS items,
      ARRAY(SELECT id FROM parents ORDER BY id) AS parents, ARRAY(SELECT line FROM log ORDER BY id) AS log`);
    return { seen, stored };
  }
  const alone = await run(1);
  expect(await run(6)).toEqual(alone);
});

test('a balance that passes its CHECK and returns within one batch is refused, from the moment that the CHECK exists', async () => {
  const accounts = table({ name: 'accounts', key: 'id', columns: { id: 'text', cents: 'numeric' } });
  await db.rows(`CREATE TABLE accounts (id text PRIMARY KEY, cents numeric(4)); INSERT INTO accounts VALUES ('a', 10)`);
  const pay = async (...amounts) => {
    const events = amounts.map((amount) => ({ key: 'a', amount }));
    const seen: any[] = await settle(database, accounts, events, (row, { amount }) => ({
      ...row,
      cents: `${Number(row.cents) + amount}`,
    }));
    return seen.map((row) => row.cents ?? row);
  };
  expect(await pay(-20, 20)).toEqual(['10', '-10']);
  await db.rows('ALTER TABLE accounts ADD CHECK (cents >= 0)');
  expect(await pay(-20, 20, 0)).toEqual(['refused', '10', '30']);
  expect(await pay(9990, -10, 0.4, 0.4, 0)).toEqual(['refused', '30', '20', '20', '20']);
});

test('a state that nothing judges is never written, and unrelated events share their statements', async () => {
  await db.rows(`DROP SCHEMA public CASCADE; CREATE SCHEMA public; CREATE TABLE parents (id integer PRIMARY KEY);
    CREATE TABLE items (id integer PRIMARY KEY, n integer NOT NULL, other integer REFERENCES parents, login varchar(9) UNIQUE, extra integer)`);
  const statements: string[] = [];
  const counting = {
    transaction: (work) =>
      database.transaction((sql) =>
        work({ query: (text, values) => (statements.push(text), sql.query(text, values)) }),
      ),
  };
  const events = Array.from({ length: 200 }, (_, index) => ({ key: `${index % 50}`, parent: index % 50 }));
  await runBatch(counting as any, withParent, events, ({ item }, { key, parent }) => ({
    parent: { id: parent },
    item: { id: parent, n: (item?.n ?? 0) + 1, other: parent, login: key },
  }));
  expect(statements.flatMap((text) => /^\s*(INSERT|UPDATE|DELETE)/.exec(text)?.[1] ?? [])).toEqual([
    'INSERT',
    'INSERT',
  ]);
  expect(await db.count('items WHERE n = 4')).toBe(50);
});

test('a CHECK judges a state that is never written, in the collation of its column, and lets a null pass', async () => {
  await db.rows(`DROP SCHEMA public CASCADE; CREATE SCHEMA public;
    CREATE TABLE items (id integer PRIMARY KEY, n integer, other integer, extra integer,
      login text COLLATE "und-x-icu" CHECK (login < 'B') CHECK (login <> 'ab' OR n > 0),
      plain text COLLATE "C" CHECK (plain < 'a'));
    INSERT INTO items (id, n) VALUES (1, 0)`);
  const state = table({ name: 'items', key: 'id', columns: { ...columns, plain: 'text?' } });
  const eventsVia = (fields) => [fields, { login: 'A', plain: 'A', n: 0 }].map((each) => ({ key: '1', fields: each }));
  const rule = (item, { fields }) => ({ ...item, ...fields });

  // By bytes, `a` comes after `B`, and in any language before it.
  for (const fields of [{ login: 'a' }, { plain: 'B' }, { login: null }, { login: 'ab', n: 1 }]) {
    await db.rows(`UPDATE items SET login = 'A', plain = 'A'`);
    const before = await db.rows('SELECT ctid FROM items');
    await runBatch(database, state, eventsVia(fields), rule);
    expect(await db.rows('SELECT ctid FROM items')).toEqual(before);
  }
  for (const fields of [{ login: 'c' }, { plain: 'b' }, { login: 'ab' }]) {
    await expect(runBatch(database, state, eventsVia(fields), rule)).rejects.toThrow('transactions of their own');
    expect(await settle(database, state, eventsVia(fields), rule)).toEqual(['refused', expect.anything()]);
  }
});
