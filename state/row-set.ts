import pg from 'pg';
import type { Sql } from '../core/database.ts';
import { asHandler } from '../core/failure.ts';
import { textArray } from './text-array.ts';

interface ColumnValues {
  text: string;
  uuid: string;
  numeric: string;
  bigint: bigint;
  integer: number;
  'double precision': number;
  boolean: boolean;
  timestamptz: Date;
  bytea: Buffer;
  jsonb: unknown;
}

/** A Postgres type; with `?` after it, the column may be null. */
export type ColumnType = keyof ColumnValues | `${keyof ColumnValues}?`;
export type Columns = Readonly<Record<string, ColumnType>>;

type ValueOf<Type> = Type extends `${infer Base extends keyof ColumnValues}?`
  ? ColumnValues[Base] | null
  : ColumnValues[Type & keyof ColumnValues];
/** `& {}` drops the alias, which a user's declaration file could not name. */
export type RowOf<Declared extends Columns> = { readonly [Name in keyof Declared]: ValueOf<Declared[Name]> } & {};

/** Keeps each statement short enough for its timeout, whatever one event changes. */
const ROWS_PER_STATEMENT = 5000;

/** Hands many rows to one statement, as one array per column. */
export class RowSet<const Declared extends Columns> {
  /** The quoted column names, for the list of an INSERT. */
  readonly names: string;
  /** A subquery named `given` that yields the rows in order. It takes the first parameters. */
  readonly given: string;
  readonly #encoders: (readonly [name: string, encode: (value: never) => string])[];

  constructor(columns: Declared) {
    const declared = Object.entries(columns).map(([name, type]) => ({
      name,
      quoted: pg.escapeIdentifier(name),
      type: baseType(type),
    }));
    this.names = declared.map(({ quoted }) => quoted).join(', ');
    const casts = declared.map(({ quoted, type }, index) => {
      const text = `unnest($${index + 1}::text[])`;
      return `${CODECS[type]?.decode(text) ?? `${text}::${type}`} AS ${quoted}`;
    });
    this.given = `(SELECT ${casts.join(', ')}) AS given`;
    this.#encoders = declared.map(({ name, type }) => [name, CODECS[type]?.encode ?? String]);
  }

  /** The placeholder of the `position`-th parameter after the columns. */
  parameter(position: number): string {
    return `$${this.#encoders.length + position}`;
  }

  /** Sends `statement` for all `rows` at once, in as many parts as it takes. `more` are the parameters after the columns. */
  async run<Returned = never>(
    sql: Sql,
    statement: string,
    rows: readonly RowOf<Declared>[],
    ...more: unknown[]
  ): Promise<Returned[]> {
    const parts: Promise<Returned[]>[] = [];
    for (let start = 0; start < rows.length; start += ROWS_PER_STATEMENT) {
      const columns = asHandler(() => this.#encode(rows.slice(start, start + ROWS_PER_STATEMENT)));
      parts.push(sql.query<Returned>(statement, [...columns, ...more]));
    }
    return (await Promise.all(parts)).flat();
  }

  #encode(rows: readonly Readonly<Record<string, unknown>>[]): Buffer[] {
    return this.#encoders.map(([name, encode]) =>
      textArray(
        rows.map((row) => {
          const value = row[name] ?? null;
          return value === null ? null : encode(value as never);
        }),
      ),
    );
  }
}

/** Values travel as text. These types need more than `String` here and a cast there. */
const CODECS: Partial<
  Record<keyof ColumnValues, { encode: (value: never) => string; decode: (text: string) => string }>
> = {
  timestamptz: {
    encode: (time: Date) => String(time.getTime()),
    decode: (text) => `timestamptz 'epoch' + ${text}::bigint * interval '1 millisecond'`,
  },
  bytea: { encode: (bytes: Buffer) => bytes.toString('base64'), decode: (text) => `decode(${text}, 'base64')` },
  jsonb: { encode: (value: unknown) => JSON.stringify(value), decode: (text) => `${text}::jsonb` },
};

export function baseType(type: ColumnType): keyof ColumnValues {
  return type.replace('?', '') as keyof ColumnValues;
}
