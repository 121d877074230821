import { isDate } from 'node:util/types';
import type { Sql } from '../../core/postgres/database.ts';
import { spellTime } from '../../core/postgres/stored-time.ts';
import type { AnyRow, Column } from './column.ts';

/** The key of an event whose row has a key of several columns. Give the values in the order of the table's `key`. */
export function compositeKey(...parts: readonly (string | number | bigint | boolean | Date | Buffer)[]): string {
  return JSON.stringify(
    parts.map((part) => {
      if (isDate(part)) return spellTime(part);
      return typeof part === 'object' ? `\\x${part.toString('hex')}` : part.toString();
    }),
  );
}

/** A table's key. Only Postgres knows for sure which spellings are one key, as with `007` and `7`, or `citext`. */
export class TableKey {
  readonly columns: readonly Column[];
  /** The quoted column names. */
  readonly names: string;
  /**
   * Begins a statement whose first parameters are `parameters()`. It gives those of text the column's own type, such as
   * `citext` or `char(n)`, and is never run.
   */
  readonly typing: string;
  /** Selects the keys that `parameters()` holds, as `key0`, `key1` and so on. */
  readonly given: string;
  /** Whether the row `stored` has the key in `given`. */
  readonly match: string;
  /** Yields each key of `parameters()` once, in the table's order, with the `positions` (from 1) of its spellings. */
  readonly distinct: string;
  readonly #table: string;
  readonly #single: Column | undefined;

  constructor(quotedTable: string, columns: readonly Column[]) {
    const each = (write: (column: Column, index: number) => string, separator = ', ') =>
      columns.map(write).join(separator);
    this.#table = quotedTable;
    this.#single = columns.length === 1 ? columns[0] : undefined;
    this.columns = columns;
    this.names = each(({ quoted }) => quoted);
    const typed = each((column, at) => (isText(column) ? `${column.quoted} = ANY($${at + 1})` : 'true'), ' AND ');
    this.typing = columns.some(isText) ? `WITH typing AS (SELECT FROM ${quotedTable} WHERE ${typed})` : '';
    this.given = each((column, at) => {
      const values = isText(column) ? `unnest($${at + 1})` : `${column.unnest(at + 1)}::${column.type}`;
      return `${values} AS key${at}`;
    });
    this.match = each(({ quoted }, at) => `stored.${quoted} = given.key${at}`, ' AND ');
    // The empty subquery lends the column's collation.
    const collated = each(
      ({ quoted }, at) => `coalesce(key${at}, (SELECT ${quoted} FROM ${quotedTable} LIMIT 0)) AS key${at}`,
    );
    const places = each((_, at) => String(at + 1));
    this.distinct = `SELECT ${collated}, array_agg(position) AS positions
      FROM (SELECT ${this.given}, generate_series(1, cardinality($1)) AS position) AS spelled
      GROUP BY ${places} ORDER BY ${places}`;
  }

  /** A row's key, as an event would have it. */
  of(row: AnyRow): string | null {
    if (this.#single) return this.#single.spell(row[this.#single.name]);
    const parts = this.columns.map((column) => column.spell(row[column.name]));
    return parts.includes(null) ? null : JSON.stringify(parts);
  }

  /** One array for each column. Throws if a key does not have a value for each. */
  parameters(keys: readonly (string | null)[]): unknown[] {
    const split = this.#single ? undefined : keys.map((key) => (key === null ? [] : this.#split(key)));
    return this.columns.map((column, index) => {
      const values = split ? split.map((parts) => parts[index] ?? null) : keys;
      return isText(column) ? values : column.arrayOf(values);
    });
  }

  /** The key with each column's value changed by `respell`. */
  respell(key: string, respell: (text: string, column: Column) => string): string {
    if (this.#single) return respell(key, this.#single);
    return JSON.stringify(this.#split(key).map((text, index) => respell(text, this.columns[index]!)));
  }

  /** Asks Postgres whether each pair is one key. */
  async areEqual(sql: Sql, pairs: readonly (readonly [string, string])[]): Promise<boolean> {
    const groups = await sql.query<{ positions: number[] }>(
      `${this.typing} SELECT positions FROM (${this.distinct}) AS given`,
      this.parameters(pairs.flat()),
    );
    const groupAt = new Map(groups.flatMap((group) => group.positions.map((position) => [position, group])));
    return pairs.every((_, index) => groupAt.get(2 * index + 1) === groupAt.get(2 * index + 2));
  }

  #split(key: string): string[] {
    const parts: unknown = /^\[".*"\]$/s.test(key) ? JSON.parse(key) : undefined;
    if (Array.isArray(parts) && parts.length === this.columns.length) return parts.map(String);
    throw new Error(`A key of ${this.#table} must be compositeKey(${this.columns.map(({ name }) => name).join(', ')})`);
  }
}

export function isText({ base }: Column): boolean {
  return base === 'text' || base === 'enum';
}
