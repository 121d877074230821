import type { Sql } from '../../core/postgres/database.ts';
import { UsageError } from '../../core/errors.ts';
import { readCatalog, type Catalog, type FoundColumn } from '../../state/tables/catalog.ts';
import { quoteName } from '../../state/tables/column.ts';
import { StoredTable } from '../../state/tables/stored-table.ts';
import type { MirrorOptions } from './options.ts';

/** Each value as Postgres's text. A column that is missing stays as it is, or takes its default. */
export type TextRow = Readonly<Record<string, string | null | undefined>>;

const CONSTANT = /^(?:([\d.]+|true|false|NULL|ARRAY\[\])|'((?:[^']|'')*)')(?:::[\w ."[\](),]+)?$/;

/**
 * The foreign keys by which Postgres would change a row for the sake of a value that another parent can take later. The
 * row's own topic may be ahead, and mean that other parent. No mirror changes a primary key, or gives one to another row.
 */
const FOLLOWS_VALUES = `SELECT conname AS name FROM pg_constraint AS own
  WHERE conrelid = $1 AND contype = 'f' AND confupdtype NOT IN ('a', 'r') AND NOT EXISTS (
    SELECT FROM pg_constraint WHERE conrelid = own.confrelid AND contype = 'p'
      AND (own.confkey <@ conkey OR own.confupdtype = 'c' AND conkey <@ own.confkey)
  )`;

/** The table that a mirror writes, as the catalog had it at one time. */
export class Target {
  readonly options: MirrorOptions;
  readonly catalog: Catalog;
  readonly table: StoredTable;
  readonly key: readonly FoundColumn[];
  /** The other columns that only a new row can be given a value for. */
  readonly identities: readonly string[];
  /** In SQL, the key of the row `stored`, spelled as a locked row has it. */
  readonly storedKey: string;
  /** Null for a field that is not stored. */
  readonly #byField = new Map<string, FoundColumn | null>();

  private constructor(options: MirrorOptions, catalog: Catalog) {
    const { table: name, columns: renamed = {}, ignore = [] } = options;
    const keyNames = catalog.uniques.find(({ isPrimary }) => isPrimary)?.columns;
    if (!keyNames) throw new UsageError(`The table ${name} has no primary key, so it cannot be a mirror: give it one.`);
    const isGenerated = (column: FoundColumn) => column.generated === 'expression' && !keyNames.includes(column.name);
    for (const column of catalog.columns.values()) this.#byField.set(column.name, isGenerated(column) ? null : column);
    for (const [field, columnName] of Object.entries(renamed)) {
      const column = catalog.columns.get(columnName);
      if (!column)
        throw new UsageError(`The mirror's columns name ${columnName}, which ${name} lacks: add that column.`);
      if (!Object.hasOwn(renamed, columnName)) this.#byField.delete(columnName);
      this.#byField.set(field, column);
    }
    for (const field of ignore) this.#byField.set(field, null);

    const written = [...this.#byField.values()].filter((column) => column !== null);
    this.key = keyNames.map((each) => catalog.columns.get(each)!);
    this.identities = written.filter((each) => each.generated && !this.key.includes(each)).map(({ name }) => name);
    const lacking = this.key.find((column) => !written.includes(column));
    if (lacking)
      throw new UsageError(`No field is left for ${lacking.name}, which is in the key of ${name}: do not ignore it.`);
    this.options = options;
    this.catalog = catalog;
    this.table = new StoredTable(
      name,
      keyNames,
      Object.fromEntries(written.map((each) => [each.name, { type: each.plainType }])),
      true,
    );
    this.table.catalog = catalog;
    const parts = this.table.key.columns.map(({ quoted }) => `concat(stored.${quoted})`);
    this.storedKey = parts.length === 1 ? parts[0]! : `array_to_json(ARRAY[${parts.join(', ')}])::text`;
  }

  /** Nothing if the table does not exist. Throws a `UsageError` if it cannot be a mirror. */
  static async read(sql: Sql, options: MirrorOptions): Promise<Target | undefined> {
    const catalog = await readCatalog(sql, quoteName(options.table));
    if (catalog.stamp === null) return undefined;
    const target = new Target(options, catalog);
    const names = (await sql.query<{ name: string }>(FOLLOWS_VALUES, [catalog.oid])).map(({ name }) => name);
    const unsafe = catalog.foreignKeys.find(
      ({ name, child }) =>
        child.oid === catalog.oid && names.includes(name) && child.columns.every((each) => target.writes(each)),
    );
    if (!unsafe) return target;
    throw new UsageError(
      `The foreign key ${unsafe.name} of ${options.table} acts ON UPDATE of a value that is no primary key, so a row could follow the wrong parent: ` +
        `drop the foreign key, or only its ON UPDATE if such values never change.`,
    );
  }

  /** Null if the field is not stored, and nothing if it has no column. */
  columnOf(field: string): FoundColumn | null | undefined {
    return this.#byField.get(field);
  }

  /** What a stored row's column holds once its field is not set: as a new row's would, unless its default is computed. */
  unsetOf(name: string, row: TextRow): TextRow[string] {
    const column = this.catalog.columns.get(name);
    if (!column?.hasDefault) return null;
    const [, bare, quoted] = CONSTANT.exec(column.default ?? '') ?? [];
    if (bare === 'NULL') return null;
    if (bare === 'ARRAY[]') return '{}';
    return bare ?? quoted?.replaceAll("''", "'") ?? row[name];
  }

  writes(column: string): boolean {
    return this.table.columns.some(({ name }) => name === column);
  }

  /** One spelling for each key; null if the row lacks a part of it. */
  keyOf(row: TextRow): string | null {
    const key = this.table.key.of(row);
    return key && this.table.canonical(key);
  }
}
