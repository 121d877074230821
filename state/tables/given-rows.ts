import pg from 'pg';
import { asHandler } from '../../core/failure.ts';
import { textArray } from '../text-array.ts';
import { textOf, type Cell, type Column } from './column.ts';
import type { TableKey } from './table-key.ts';

/** A row's values in the order of `StoredTable.columns`. One that is undefined stays as it is, or takes its default. */
export interface Cells {
  readonly key: string | null;
  readonly cells: readonly Cell[];
  /** If given, a statement finds the row only if it is still so. */
  readonly version?: RowVersion | undefined;
}

export interface RowVersion {
  readonly ctid: string;
  readonly xmin: string;
}

/**
 * `IS TRUE` keeps the planner from fetching rows by `ctid`. Only an index scan prunes a page's dead rows, and without
 * that a third of the updates leave their page, which costs more than the lookup and bloats the table.
 */
const HAS_VERSION = '(stored.ctid = given.place::tid AND stored.xmin = given.writer::xid) IS TRUE';

/** How rows get into a statement on one table: as an array for each column, which the subquery `given` unnests. */
export class GivenRows {
  readonly #table: string;
  readonly #columns: readonly Column[];
  readonly #key: TableKey;

  constructor(quotedTable: string, columns: readonly Column[], key: TableKey) {
    this.#table = quotedTable;
    this.#columns = columns;
    this.#key = key;
  }

  /** A subquery with the keys, and with the values at `places` as `value0` and so on. */
  subquery(places: readonly number[], moreTexts: readonly string[] = []): string {
    const first = this.#key.columns.length + 1;
    const arrays = [
      ...places.map((index, position) => `${this.#columns[index]!.unnest(first + position)} AS value${index}`),
      ...moreTexts.map((alias, position) => `unnest($${first + places.length + position}::text[]) AS ${alias}`),
    ];
    return `(SELECT ${[this.#key.given, ...arrays].join(', ')}) AS given`;
  }

  parameters(rows: readonly Cells[], places: readonly number[]): unknown[] {
    return [...asHandler(() => this.#key.parameters(rows.map(({ key }) => key))), ...this.arraysOf(rows, places)];
  }

  /** A column of nulls takes no room: where an array is shorter than the first, `unnest` yields nulls. */
  arraysOf(rows: readonly Cells[], places: readonly number[]): unknown[] {
    return places.map((index, position) => {
      const isEmpty = position > 0 && rows.every(({ cells }) => (cells[index] ?? null) === null);
      return this.#columns[index]!.arrayOf(isEmpty ? [] : rows.map(({ cells }) => textOf(cells[index])));
    });
  }

  update(written: readonly number[], byVersion: boolean): string {
    const { typing, match } = this.#key;
    const assignments = written.map((index) => {
      const column = this.#columns[index]!;
      const [stored, text] = [`stored.${column.quoted}::${column.type}`, `given.value${index}`];
      const stays = `given.flags LIKE '${'_'.repeat(index)}-%' OR ${readsAlike(column, stored, text)}`;
      return `${column.quoted} = CASE WHEN ${stays} THEN ${stored} ELSE ${this.cast(column, text)} END`;
    });
    return `${typing} UPDATE ${this.#table} AS stored SET ${assignments.join(', ')}
      FROM ${this.subquery(written, byVersion ? ['flags', 'place', 'writer'] : ['flags'])}
      WHERE ${match}${byVersion ? ` AND ${HAS_VERSION}` : ''}`;
  }

  /** Locks the rows that still have their versions, and counts them. */
  get lockOfVersions(): string {
    return `${this.#key.typing} SELECT count(*)::int FROM (
      SELECT FROM ${this.#table} AS stored, ${this.subquery([], ['place', 'writer'])}
      WHERE ${this.#key.match} AND ${HAS_VERSION} FOR NO KEY UPDATE OF stored
    ) AS locked`;
  }

  parametersOfLock(rows: readonly Cells[]): unknown[] {
    return [...this.parameters(rows, []), ...versionsOf(rows)];
  }

  /** Those of `update`. */
  parametersOfUpdate(rows: readonly Cells[], written: readonly number[]): unknown[] {
    const hasGaps = rows.some(({ cells }) => written.some((index) => cells[index] === undefined));
    const flags = textArray(hasGaps ? rows.map(({ cells }) => flagsOf(cells)) : []);
    return [...this.parameters(rows, written), flags, ...(rows[0]?.version ? versionsOf(rows) : [])];
  }

  /** Further conditions: that the row `stored` has the values in `given`. */
  areAlike(places: readonly number[]): string {
    const alike = places.map((index) => {
      const column = this.#columns[index]!;
      const [stored, text] = [`stored.${column.quoted}::${column.type}`, `given.value${index}`];
      const [left, right] = [stored, `${text}::${column.type}`];
      // Not every type has an equality, and a rule must not count on digits that a `real` has dropped.
      const pair = { numeric: [left, right], real: [`${left}::text::float8`, `${text}::float8`] }[column.type];
      return ` AND (${(pair ?? [`${left}::text`, `${right}::text`]).join(' IS NOT DISTINCT FROM ')} OR ${readsAlike(column, stored, text)})`;
    });
    return alike.join('');
  }

  /** In a column that cannot hold SQL's NULL, null is JSON's. */
  cast({ name, type, isJson, isNullable }: Column, text: string): string {
    if (!isJson || isNullable) return `${text}::${type}`;
    const [table, column] = [this.#table, name].map(pg.escapeLiteral);
    return `coalesce(${text}, (
      SELECT 'null' FROM pg_attribute WHERE attrelid = ${table}::regclass AND attname = ${column} AND attnotnull
    ))::${type}`;
  }
}

function versionsOf(rows: readonly Cells[]): Buffer[] {
  return [textArray(rows.map(({ version }) => version!.ctid)), textArray(rows.map(({ version }) => version!.xmin))];
}

/** One sign for each value: `-` if it stays. */
export function flagsOf(cells: readonly Cell[]): string {
  let flags = '';
  for (const cell of cells) flags += cell === undefined ? '-' : '+';
  return flags;
}

/** Whether JavaScript cannot tell the stored value from the given one. The stored one then says more, and stays. */
function readsAlike({ type }: Column, stored: string, text: string): string {
  if (type === 'timestamptz')
    return `(${stored} <> ${stored}::timestamptz(3) AND ${text} LIKE '%Z%'
      AND date_trunc('milliseconds', ${stored}) = ${text}::timestamptz)`;
  if (type === 'json') return `(${text} IS NULL AND json_typeof(${stored}) = 'null')`;
  if (type !== 'jsonb') return 'false';
  return `(jsonb_typeof(${stored}) IN ('null', 'number') AND ${stored} = coalesce(${text}, 'null')::jsonb)`;
}
