import pg from 'pg';
import type { Sql } from '../core/database.ts';
import { baseType, RowSet, type Columns, type RowOf } from './row-set.ts';
import type { State } from './state.ts';

/** A keyed table. As a pipeline's state, a rule sees the row of the event's key, and returns a row, or null to delete. */
export interface Table<Row> extends State<Row | undefined, Row | null> {
  /** Reads the rows whose `column` holds one of `values`, and locks them in the order of the key. */
  lock(sql: Sql, column: keyof Row & string, values: Iterable<string>): Promise<Row[]>;
  insert(sql: Sql, rows: readonly Row[]): Promise<void>;
  /** Writes the declared columns and no others. Give each row once. */
  update(sql: Sql, rows: readonly Row[]): Promise<void>;
}

/** The type of a table's rows. */
export type Row<Declared> = Declared extends Table<infer Stored> ? Stored : never;

/** Declares the columns that a pipeline uses of a table that its migrations create. `key` must be unique. */
export function table<const Declared extends Columns>(declaration: {
  readonly name: string;
  readonly key: keyof Declared & string;
  readonly columns: Declared;
}): Table<RowOf<Declared>> {
  type Stored = RowOf<Declared>;
  const { key, columns } = declaration;
  const name = declaration.name.split('.').map(pg.escapeIdentifier).join('.');
  const quotedKey = pg.escapeIdentifier(key);
  const typeOf = (column: string) => baseType(columns[column] ?? 'text');
  const rowSet = new RowSet(columns);
  const insertRows = `INSERT INTO ${name} (${rowSet.names}) SELECT * FROM ${rowSet.given}`;
  const assignments = Object.keys(columns).map((column) => assignment(column, typeOf(column)));
  const updateRows = `UPDATE ${name} AS stored SET ${assignments.join(', ')}
    FROM ${rowSet.given} WHERE stored.${quotedKey} = given.${quotedKey}`;
  const spell = (value: unknown) => (typeOf(key) === 'uuid' ? String(value).toLowerCase() : String(value));

  const self: Table<Stored> = {
    async lock(sql, column, values) {
      const wanted = [...new Set(values)];
      if (wanted.length === 0) return [];
      return sql.query<Stored>(
        `SELECT ${rowSet.names} FROM ${name} WHERE ${pg.escapeIdentifier(column)} = ANY($1::${typeOf(column)}[])
         ORDER BY ${quotedKey} FOR NO KEY UPDATE`,
        [wanted],
      );
    },

    async insert(sql, rows) {
      // Transactions that insert unique keys in different orders deadlock.
      const sorted = rows.toSorted((a, b) => (a[key] < b[key] ? -1 : 1));
      await rowSet.run(sql, insertRows, sorted);
    },

    async update(sql, rows) {
      await rowSet.run(sql, updateRows, rows);
    },

    async load(events, { sql }) {
      const keys = events.flatMap((event) => (event.key === null ? [] : [spell(event.key)]));
      const stored = new Map((await self.lock(sql, key, keys)).map((row) => [spell(row[key]), row]));
      const changed = new Map<string, Stored | null>();
      return {
        read(event) {
          if (event.key === null) return undefined;
          const id = spell(event.key);
          return (changed.has(id) ? changed.get(id) : stored.get(id)) ?? undefined;
        },
        keep(row, event) {
          const id = spell(event.key);
          if (event.key === null || (row && spell(row[key]) !== id)) {
            throw new Error(`The ${key} of a row of ${declaration.name} must be the event's key`);
          }
          changed.set(id, row);
        },
        async save() {
          const rows = [...changed.values()].filter((row) => row !== null);
          const deleted = [...changed.keys()].filter((id) => changed.get(id) === null && stored.has(id));
          if (deleted.length > 0) await sql.query(`DELETE FROM ${name} WHERE ${quotedKey} = ANY($1)`, [deleted]);
          await self.update(
            sql,
            rows.filter((row) => stored.has(spell(row[key]))),
          );
          await self.insert(
            sql,
            rows.filter((row) => !stored.has(spell(row[key]))),
          );
        },
      };
    },
  };
  return self;
}

function assignment(column: string, type: string): string {
  const quoted = pg.escapeIdentifier(column);
  if (type !== 'timestamptz') return `${quoted} = given.${quoted}`;
  // A Date has no microseconds: a time that another program wrote keeps its own.
  return `${quoted} = CASE WHEN stored.${quoted} - given.${quoted} BETWEEN '0' AND '999 microseconds'
    THEN stored.${quoted} ELSE given.${quoted} END`;
}
