import type { Sql } from '../../core/postgres/database.ts';
import { allOf, rowCountOf } from '../../core/postgres/sql-session.ts';
import { UsageError } from '../../core/errors.ts';
import { asHandler, isPostgresError, RefusalError } from '../../core/failure.ts';
import { counted } from '../../core/text.ts';
import { readCatalog, type Catalog } from './catalog.ts';
import { Column, quoteName, type AnyRow, type Cell, type Columns } from './column.ts';
import { flagsOf, GivenRows, type Cells } from './given-rows.ts';
import { inParts, sendInParts } from '../row-set.ts';
import { isText, TableKey } from './table-key.ts';
import { canonicalOf } from './value-text.ts';

/** Each set of changed columns takes a statement of its own. Beyond this many, one that names all columns serves. */
const MOST_UPDATES = 8;

/** Makes a statement return one `text` for all the rows that it writes, which `take` gets. */
export interface Returning {
  /** An expression over the row `stored`, and an aggregate over that as `returned`. */
  readonly each: string;
  readonly all: string;
  take(text: string): void;
}

type Returned = { count: number; text: string | null };

/** Rows are both locked and read, unless it says otherwise. */
export type LockMode = 'lock only' | 'read only';
const lockClause = (mode?: LockMode) => (mode === 'read only' ? '' : 'FOR NO KEY UPDATE');

/** The statements on one declared table. Those that write are sent before the first `await`, so calls keep their order. */
export class StoredTable {
  readonly name: string;
  readonly quoted: string;
  readonly columns: readonly Column[];
  readonly key: TableKey;
  /** As it was last read. */
  catalog: Catalog | undefined;
  /** The places in `columns` of the key, and of the others. */
  readonly #keyPlaces: readonly number[];
  readonly #valuePlaces: readonly number[];
  readonly #copiesIdentity: boolean;
  readonly #selected: string;
  readonly #given: GivenRows;
  readonly #updates = new Set<string>();

  /** With `copiesIdentity`, a new row brings the values of its identity columns along. */
  constructor(name: string, key: readonly string[], columns: Columns, copiesIdentity = false) {
    this.name = name;
    this.quoted = quoteName(name);
    this.columns = Object.entries(columns).map(([column, type]) => new Column(column, type, name));
    const keyColumns = key.map((column) => this.column(column));
    if (key.length === 0 || keyColumns.some(({ isArray, base }) => isArray || base === 'json'))
      throw new UsageError(`The key of ${name} must be one or more columns, and none of them an array or json.`);
    this.key = new TableKey(this.quoted, keyColumns);
    this.#given = new GivenRows(this.quoted, this.columns, this.key);
    this.#keyPlaces = keyColumns.map((column) => this.columns.indexOf(column));
    this.#valuePlaces = [...this.columns.keys()].filter((index) => !this.#keyPlaces.includes(index));
    this.#copiesIdentity = copiesIdentity;
    this.#selected = this.columns.map(({ selected }) => selected).join(', ');
  }

  async readCatalog(sql: Sql): Promise<Catalog> {
    const types = Object.fromEntries(this.columns.map(({ name, type }) => [name, type]));
    this.catalog = await readCatalog(sql, this.quoted, types);
    this.#updates.clear();
    return this.catalog;
  }

  /** One spelling for all that Postgres takes for one key. */
  canonical(key: string): string {
    return this.key.respell(key, (text, column) => canonicalOf(this.catalog?.columns.get(column.name) ?? column)(text));
  }

  /** Whether the column's values come from Postgres alone. A key always comes from the event. */
  isGenerated(index: number, catalog = this.catalog): boolean {
    const generated = catalog?.columns.get(this.columns[index]!.name)?.generated;
    return (
      Boolean(generated) && !this.#keyPlaces.includes(index) && !(generated === 'identity' && this.#copiesIdentity)
    );
  }

  /** Locks the rows whose `name` holds one of `values`, in the order of the key. */
  async lock(sql: Sql, name: string, values: readonly string[], mode?: LockMode): Promise<AnyRow[]> {
    if (values.length === 0) return [];
    const column = this.column(name);
    const order = this.key.columns.map(({ quoted }) => `stored.${quoted}`).join(', ');
    const rows = sql.query<AnyRow>(
      `SELECT ${mode === 'lock only' ? '' : this.#selected} FROM ${this.quoted} AS stored
       WHERE ${column.quoted} = ANY($1${isText(column) ? '' : `::${column.type}[]`}) ORDER BY ${order} ${lockClause(mode)}`,
      [column.type === 'uuid' ? column.arrayOf(values) : values],
    );
    const found = await this.#named(rows, [column]);
    return mode === 'lock only' ? [] : this.#parse(found);
  }

  /** Locks the rows of `keys` in the same order. Resolves to each distinct key's spellings, with its row if there is one. */
  async lockAnySpelling(
    sql: Sql,
    keys: readonly string[],
    mode?: LockMode,
  ): Promise<{ keys: string[]; row: AnyRow | undefined }[]> {
    const { typing, distinct, match, columns } = this.key;
    const found = sql.query<AnyRow & { '#positions': number[]; '#exists': true | null }>(
      `${typing} SELECT positions AS "#positions", locked.* FROM (${distinct}) AS given LEFT JOIN LATERAL (
         SELECT true AS "#exists", ${this.#selected} FROM ${this.quoted} AS stored WHERE ${match} ${lockClause(mode)}
       ) AS locked ON true`,
      asHandler(() => this.key.parameters(keys)),
    );
    return this.#parse(await this.#named(found, columns)).map(
      ({ '#positions': positions, '#exists': exists, ...row }) => ({
        keys: positions.flatMap((position) => keys[position - 1] ?? []),
        row: exists ? row : undefined,
      }),
    );
  }

  /** How many of these keys have a row. */
  count(sql: Sql, keys: readonly string[]): Promise<number> {
    return this.countAlike(
      sql,
      keys.map((key) => ({ key, cells: [] })),
      [],
    );
  }

  /** How many of these rows are stored with the same values. */
  countAlike(sql: Sql, rows: readonly Cells[], places = this.#valuePlaces): Promise<number> {
    const statement = `${this.key.typing} SELECT count(*)::int FROM ${this.#given.subquery(places)}
      WHERE EXISTS (SELECT FROM ${this.quoted} AS stored WHERE ${this.key.match}${this.#given.areAlike(places)})`;
    return sumOf(sendInParts(sql, statement, rows, (part) => this.#given.parameters(part, places)));
  }

  /** Locks those of the rows that still have their `version`, and resolves to how many do. */
  lockVersions(sql: Sql, rows: readonly Cells[]): Promise<number> {
    return sumOf(sendInParts(sql, this.#given.lockOfVersions, rows, (part) => this.#given.parametersOfLock(part)));
  }

  async insert(sql: Sql, rows: readonly Cells[], maySort = true, returning?: Returning): Promise<void> {
    if (rows.length === 0) return;
    // Transactions that insert unique keys in different orders deadlock.
    const sorted = maySort ? rows.toSorted((a, b) => this.#compare(a, b)) : rows;
    const found = this.columns.map(({ name }) => this.catalog?.columns.get(name));
    const written = [...this.columns.keys()].filter(
      (at) => !this.isGenerated(at) && found[at]?.generated !== 'expression',
    );
    const defaults = written.filter((index) => found[index]?.hasDefault);
    // A statement names the same columns for all its rows.
    const runs: { leftOut: number[]; rows: Cells[] }[] = [];
    for (const row of sorted) {
      const isLeftOut = (index: number) => row.cells[index] === undefined;
      const last = runs.at(-1);
      if (!last || defaults.some((index) => isLeftOut(index) !== last.leftOut.includes(index)))
        runs.push({ leftOut: defaults.filter(isLeftOut), rows: [] });
      runs.at(-1)!.rows.push(row);
    }
    const sent = runs.map((run) => {
      const places = written.filter((index) => !run.leftOut.includes(index));
      const columns = places.map((index) => this.columns[index]!);
      const arrays = columns.map((column, index) => `${column.unnest(index + 1)} AS ${column.quoted}`);
      const statement = `INSERT INTO ${this.quoted} AS stored (${columns.map(({ quoted }) => quoted).join(', ')}) OVERRIDING SYSTEM VALUE
        SELECT ${columns.map((column) => this.#given.cast(column, column.quoted)).join(', ')} FROM (SELECT ${arrays.join(', ')}) AS given`;
      return this.#write(sql, statement, run.rows, (part) => this.#given.arraysOf(part, places), returning);
    });
    return allOf(sent);
  }

  /** Whether an update to these cells sends a statement that writes its row. */
  wouldWrite(cells: readonly Cell[]): boolean {
    return this.#valuePlaces.some((index) => cells[index] !== undefined && this.#isWritable(index));
  }

  #isWritable(index: number): boolean {
    return !this.catalog?.columns.get(this.columns[index]!.name)?.generated;
  }

  /** Either all of `changes` have a `version`, or none has. */
  async update(sql: Sql, changes: readonly Cells[], returning?: Returning): Promise<void> {
    const all = this.#valuePlaces.filter((index) => this.#isWritable(index));
    const changed = all.filter((index) => changes.some(({ cells }) => cells[index] !== undefined));
    if (changed.length === 0) return;
    if (this.#updates.size < MOST_UPDATES) this.#updates.add(changed.join());
    const written = this.#updates.has(changed.join()) ? changed : all;
    const statement = this.#given.update(written, changes[0]!.version !== undefined);
    return this.#write(sql, statement, changes, (part) => this.#given.parametersOfUpdate(part, written), returning);
  }

  async delete(sql: Sql, keys: readonly string[]): Promise<void> {
    const statement = `${this.key.typing} DELETE FROM ${this.quoted} AS stored USING ${this.#given.subquery([])} WHERE ${this.key.match}`;
    const rows = keys.map((key) => ({ key, cells: [] }));
    return this.#write(sql, statement, rows, (part) => this.#given.parameters(part, []));
  }

  column(name: string): Column {
    const column = this.columns.find((declared) => declared.name === name);
    if (!column) throw new UsageError(`${name} is not among the declared columns of ${this.name}.`);
    return column;
  }

  /** Fails unless the statement changes all of `rows`. */
  async #write(
    sql: Sql,
    statement: string,
    rows: readonly Cells[],
    parametersOf: (part: readonly Cells[]) => unknown[],
    returning?: Returning,
  ) {
    const whole = returning
      ? `WITH written AS (${statement} RETURNING ${returning.each} AS returned)
         SELECT count(*)::int, ${returning.all} AS text FROM written`
      : statement;
    const sent = inParts(rows).map((part) => {
      const answer = sql.query<Returned>(whole, parametersOf(part));
      return this.#expect(sql, answer, part.length, {
        returning,
        triggering: this.catalog?.triggers ? part : undefined,
      });
    });
    return allOf(sent);
  }

  async #expect(
    sql: Sql,
    answer: Promise<Returned[]>,
    length: number,
    { returning, triggering }: { returning: Returning | undefined; triggering: readonly Cells[] | undefined },
  ): Promise<void> {
    const returned = await this.#named(answer);
    if (returned[0]?.text) returning?.take(returned[0].text);
    const count = returned[0]?.count ?? rowCountOf(returned) ?? length;
    if (count >= length || (triggering && (await this.#isDoneAnyway(sql, triggering)))) return;
    throw new RefusalError(
      `Postgres changed ${count} of ${counted(length, 'row')} of ${this.name}: a row policy, a trigger or a cascade has passed over the rest`,
    );
  }

  /** A trigger may skip a row because it has written it by other means, or because nothing would change. */
  async #isDoneAnyway(sql: Sql, rows: readonly Cells[]): Promise<boolean> {
    const groups = Map.groupBy(rows, ({ cells }) => flagsOf(cells));
    for (const [flags, group] of groups) {
      const count = await this.countAlike(
        sql,
        group,
        this.#valuePlaces.filter((index) => flags[index] === '+'),
      );
      if (count !== (flags === '' ? 0 : group.length)) return false;
    }
    return true;
  }

  /** Postgres names no table when a type or a trigger refuses a value. */
  #named<Result>(answer: Promise<Result>, suspects: readonly Column[] = []): Promise<Result> {
    return answer.catch((error: unknown) => {
      if (isPostgresError(error) && !error.table)
        Object.assign(error, { table: this.name, column: suspects.map(({ name }) => name).join(' or ') });
      throw error;
    });
  }

  #compare(a: Cells, b: Cells): number {
    for (const index of this.#keyPlaces) {
      const [left, right] = [a.cells[index] as string, b.cells[index] as string];
      if (left < right) return -1;
      if (left > right) return 1;
    }
    return 0;
  }

  #parse<Row extends AnyRow>(rows: Row[]): Row[] {
    for (const { name, parse } of this.columns) {
      if (!parse) continue;
      for (const row of rows as Record<string, unknown>[])
        if (row[name] !== null) row[name] = parse(row[name] as string);
    }
    return rows;
  }
}

async function sumOf(parts: Promise<{ count: number }[]>): Promise<number> {
  return (await parts).reduce((sum, { count }) => sum + count, 0);
}
