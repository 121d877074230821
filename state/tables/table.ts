import type { Sql } from '../../core/postgres/database.ts';
import { asHandler } from '../../core/failure.ts';
import { checkTable } from './check-table.ts';
import type { AnyRow, Columns, RowOf, WrittenOf } from './column.ts';
import { Journal } from './journal.ts';
import { LockedRows } from './locked-rows.ts';
import type { Checkable, State } from '../state.ts';
import { StoredTable } from './stored-table.ts';

/**
 * A keyed table. As a pipeline's state, a rule sees the row of the event's key, and returns a row, or null to delete.
 * In a `Written` row, a time may be a string, and a column with a default may be missing.
 */
export interface Table<Row, Written = Row> extends State<Row | undefined, Written | null>, Checkable {
  /** Reads the rows whose `column` holds one of `values`, and locks them in the order of the key. */
  lock(sql: Sql, column: keyof Row & string, values: Iterable<string>): Promise<Row[]>;
  insert(sql: Sql, rows: readonly Written[]): Promise<void>;
  /** Sets the declared columns and no others. A value that is as it was read stays exact. Give each row once. */
  update(sql: Sql, rows: readonly Written[]): Promise<void>;
}

/** The type of a table's rows. */
export type Row<Declared> = Declared extends Table<infer Stored, infer _> ? Stored : never;

/** One for the process, since a user's module may bring its own copy of this package. */
function shared<Value>(name: string, fresh: Value): Value {
  return ((globalThis as Record<symbol, Value>)[Symbol.for(`@pin/stream ${name}`)] ??= fresh);
}

/** What stands behind each `Table`. */
export const storedTables = shared('tables', new WeakMap<object, StoredTable>());
/** The states that `table` and `rows` have made. All that they write is in their `tables`. */
export const tableStates = shared('states', new WeakSet<object>());

/** Declares the columns that a pipeline uses of a table that its migrations create. `key` must be unique. */
export function table<const Declared extends Columns>(declaration: {
  readonly name: string;
  readonly key: (keyof Declared & string) | readonly (keyof Declared & string)[];
  readonly columns: Declared;
}): Table<RowOf<Declared>, WrittenOf<Declared>> {
  const stored = new StoredTable(declaration.name, [declaration.key].flat(), declaration.columns);
  const cellsOf = (rows: readonly AnyRow[]) =>
    asHandler(() =>
      rows.map((row) => ({
        key: stored.key.of(row),
        cells: stored.columns.map((column) => {
          const value = row[column.name];
          const isLeftOut = value === undefined && stored.catalog?.columns.get(column.name)?.hasDefault;
          return isLeftOut ? undefined : column.cellOf(column.asRead(value));
        }),
      })),
    );

  const self: Table<AnyRow> = {
    name: declaration.name,
    get tables() {
      return [self];
    },
    check: (sql) => checkTable(sql, stored),
    lock: (sql, column, values) => stored.lock(sql, column, [...new Set(values)]),
    insert: async (sql, rows) => stored.insert(sql, cellsOf(rows)),
    // Other statements may have changed the rows since their lock, so no value is taken to be stored already.
    update: async (sql, rows) => stored.update(sql, cellsOf(rows)),

    keyOf: ({ key }) => key && stored.canonical(key),
    async load(events, { sql, memory }) {
      const locked = await LockedRows.lock(
        stored,
        sql,
        events.map(({ key }) => key),
        undefined,
        memory,
      );
      const journal = new Journal([locked], sql, events.length);
      return {
        read: (event) => journal.read(locked, event.key, event),
        keep: (row, event) => journal.keep(locked, event.key, row, event),
        save: () => journal.save(),
      };
    },
  };
  storedTables.set(self, stored);
  tableStates.add(self);
  return self as Table<RowOf<Declared>, WrittenOf<Declared>>;
}
