/**
 * Lets a batch decide on rows that it has neither locked nor read. A remembered row names its version by `ctid` and
 * `xmin`, which any write changes. So the statement that updates it, or that locks it if it was only read, finds nothing
 * if another program has been there. A row that was taken for missing is checked by its insert, or looked for last.
 */
import { asHandler, RaceError } from '../../core/failure.ts';
import type { Sql } from '../../core/postgres/database.ts';
import { allOf } from '../../core/postgres/sql-session.ts';
import { LONGEST_ENTRY } from '../../core/text-store.ts';
import { sendInParts } from '../row-set.ts';
import { stampOf, type Catalog } from './catalog.ts';
import type { AnyRow } from './column.ts';
import type { RowVersion } from './given-rows.ts';
import type { RowMemory } from './row-memory.ts';
import type { Returning, StoredTable } from './stored-table.ts';

/** These rows are locked in no order, so the batch gives up long before it could be part of a deadlock. */
const IMPATIENCE = `SET LOCAL lock_timeout = '100ms'`;

/** No row's text holds this: a quote in it stands beside another, a comma or a bracket. */
const BETWEEN_ROWS = ' " ';

/** A row's key, `ctid` and `xmin`, and then its other declared columns. */
type Fields = (string | null)[];

export class AssumedRows {
  /** Has the batch's writes remembered. */
  readonly returning: Returning;
  readonly #table: StoredTable;
  readonly #sql: Sql;
  readonly #memory: RowMemory;
  readonly #stamp: string | null;
  /** By key, what no statement has checked yet. */
  readonly #versions = new Map<string, RowVersion>();
  readonly #missing = new Set<string>();
  /** The keys that were read, until a write has their rows remembered. */
  readonly #read = new Set<string>();
  #isAssuming = false;

  constructor(table: StoredTable, sql: Sql, { stamp }: Catalog, memory: RowMemory) {
    this.#table = table;
    this.#sql = sql;
    this.#memory = memory;
    this.#stamp = stamp;
    this.returning = returningTo(memory, table, stamp);
  }

  /** Whether each version of a row has one `ctid`, reads the same whoever asks, and can be parsed as it is declared. */
  static suit(table: StoredTable, catalog: Catalog): boolean {
    const [key, ...more] = table.key.columns;
    const isUnique = catalog.uniques.some(
      ({ columns, condition }) => columns?.length === 1 && columns[0] === key!.name && condition === null,
    );
    const isPlain = catalog.isTable && !catalog.hasOtherChecks && !catalog.hasPolicies && !catalog.triggers;
    // A cascade that comes back to the table could delete a row that was taken for missing, before it is looked for.
    const cascadesAt = (end: 'child' | 'parent') =>
      catalog.foreignKeys.some((link) => link.cascades && link[end].oid === catalog.oid);
    return (
      more.length === 0 &&
      !(cascadesAt('parent') && cascadesAt('child')) &&
      isUnique &&
      isPlain &&
      catalog.showsVersions &&
      table.columns.every(({ name, base, isArray }) => {
        const found = catalog.columns.get(name);
        // The stamp does not see the labels of an enum that is wrapped.
        return found?.base === base && found.isArray === isArray && !(base === 'enum' && (isArray || found.isDomain));
      })
    );
  }

  /**
   * With `trust`, gives `add` the rows that it remembers. Returns the keys that must be read; or nothing, with nothing
   * assumed, if a key is not `isPlain` and so may be another's spelling.
   */
  recall(
    keys: readonly string[],
    { trust, isPlain, add }: { trust: boolean; isPlain: (key: string) => boolean; add: (row: AnyRow) => void },
  ): readonly string[] | undefined {
    const known: Fields[] = [];
    const unknown = keys.filter((key) => {
      if (!trust) this.#memory.forget(key);
      const fields = trust ? fieldsOf(this.#memory.recall(key) ?? '') : undefined;
      return fields?.[0] !== key || !known.push(fields);
    });
    if (!unknown.every(isPlain)) return undefined;
    asHandler(() => known.forEach((fields) => add(this.#rowOf(fields))));
    const areMissing = trust && unknown.length > 0 && this.#memory.knowsAll.allows();
    for (const key of unknown) (areMissing ? this.#missing : this.#read).add(key);
    this.#isAssuming = areMissing || this.#versions.size > 0;
    if (this.#isAssuming) this.#sql.query(IMPATIENCE).catch(() => {});
    return areMissing ? [] : unknown;
  }

  /** Takes the version of a row whose update is to check it. */
  takeVersion(key: string): RowVersion | undefined {
    const version = this.#versions.get(key);
    (version ? this.#versions : this.#read).delete(key);
    return version;
  }

  beforeInsert(key: string): void {
    if (!this.#missing.delete(key)) this.#read.delete(key);
  }

  beforeDelete(keys: readonly string[]): Promise<void> {
    for (const key of keys) {
      this.#memory.forget(key);
      this.#read.delete(key);
    }
    return this.#lock(keys.filter((key) => this.#versions.has(key)));
  }

  /** Checks and remembers what the writes have not. Behind their locks, the table's definition cannot change until the commit. */
  async confirm(): Promise<void> {
    const [table, sql] = [this.#table, this.#sql];
    const remembered = rememberRows(table, sql, [...this.#read], this.returning);
    if (!this.#isAssuming) return remembered;
    return allOf([
      remembered,
      this.#lock([...this.#versions.keys()]),
      expect(table.count(sql, [...this.#missing]), 0),
      expect(stampOf(sql, table.quoted), this.#stamp),
    ]);
  }

  #lock(keys: readonly string[]): Promise<void> {
    const rows = keys.map((key) => ({ key, cells: [], version: this.takeVersion(key) }));
    return expect(this.#table.lockVersions(this.#sql, rows), rows.length);
  }

  #rowOf(fields: Fields): AnyRow {
    const row: Record<string, unknown> = {};
    let next = 3;
    for (const column of this.#table.columns) {
      const field = fields[column === this.#table.key.columns[0] ? 0 : next++];
      row[column.name] = field === null ? null : column.read(field!);
    }
    this.#versions.set(fields[0]!, { ctid: fields[1]!, xmin: fields[2]! });
    return row;
  }
}

/** One text for all rows, since pg's objects for each would cost more than the read that they save. */
function returningTo(memory: RowMemory, { columns, key }: StoredTable, stamp: string | null): Returning {
  const values = columns.filter((column) => column !== key.columns[0]).map(({ quoted }) => quoted);
  return {
    each: `ROW(${[key.names, 'ctid', 'xmin', ...values].map((name) => `stored.${name}`).join(', ')})::text`,
    all: `string_agg(returned, '${BETWEEN_ROWS}') FILTER (WHERE octet_length(returned) <= ${LONGEST_ENTRY})`,
    take(text) {
      for (const row of text.split(BETWEEN_ROWS)) memory.remember(stamp, fieldsOf(row, 1)[0]!, row);
    },
  };
}

async function rememberRows(
  table: StoredTable,
  sql: Sql,
  keys: readonly string[],
  returning: Returning,
): Promise<void> {
  const { typing, given, match } = table.key;
  const statement = `${typing} SELECT ${returning.all} AS text FROM (
    SELECT ${returning.each} AS returned FROM ${table.quoted} AS stored, (SELECT ${given}) AS given WHERE ${match}
  ) AS found`;
  const parts = await sendInParts<string, { text: string | null }>(sql, statement, keys, (part) =>
    table.key.parameters(part),
  );
  for (const { text } of parts) if (text) returning.take(text);
}

async function expect<Value>(answer: Promise<Value>, assumed: Value): Promise<void> {
  if ((await answer) !== assumed) throw outdated();
}

const outdated = () => new RaceError('A row is not as it was remembered');

/** The fields of a row as Postgres spells it: `(1,,"a ""b""")`. An empty one is null. */
function fieldsOf(row: string, most = Infinity): Fields {
  const fields: Fields = [];
  for (let start = 1; start < row.length && fields.length < most;) {
    let end: number;
    if (row[start] === '"') {
      for (end = row.indexOf('"', start + 1); row[end + 1] === '"';) end = row.indexOf('"', end + 2);
      const text = row.slice(start + 1, end++);
      fields.push(text.includes('"') || text.includes('\\') ? text.replace(/(["\\])\1/g, '$1') : text);
    } else {
      end = row.indexOf(',', start);
      if (end < 0) end = row.length - 1;
      fields.push(end === start ? null : row.slice(start, end));
    }
    start = end + 1;
  }
  return fields;
}
