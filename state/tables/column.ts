import pg from 'pg';
import { UsageError } from '../../core/errors.ts';
import { parseTime, spellTime, zonedTime } from '../../core/postgres/stored-time.ts';
import { arrayElement, arrayOf, json, remembering, type Spelling } from '../../core/postgres/stored-values.ts';
import { textArray, uuidArray } from '../text-array.ts';

interface Values {
  text: string;
  uuid: string;
  numeric: string;
  date: string;
  timestamp: string;
  bigint: bigint;
  smallint: number;
  integer: number;
  real: number;
  'double precision': number;
  boolean: boolean;
  timestamptz: Date;
  bytea: Buffer;
  json: unknown;
  jsonb: unknown;
}

type Suffix = `${'' | '[]'}${'' | '?'}`;
/**
 * A Postgres type; the name of an enum or a domain over text; or any other `type`, as its text. `[]` makes it an array;
 * with `?` it may be null. With `default`, Postgres fills or generates it, so that a rule's row may leave it out.
 */
export type ColumnType =
  | `${keyof Values}${Suffix}`
  | { readonly enum: string; readonly values?: readonly string[]; readonly default?: true }
  | { readonly type: string; readonly default?: true };
export type Columns = Readonly<Record<string, ColumnType>>;

type Suffixed<Type, Value> = Type extends `${infer Rest}?`
  ? Suffixed<Rest, Value> | null
  : Type extends `${string}[]`
    ? Value[]
    : Value;
type BaseOf<Type> = Type extends `${infer Rest}?` ? BaseOf<Rest> : Type extends `${infer Rest}[]` ? Rest : Type;
type ValueOf<Type, Known> = Type extends { enum: infer Name }
  ? Suffixed<Name, Type extends { values: readonly (infer Label)[] } ? Label : string>
  : Type extends { type: infer Name }
    ? ValueOf<Name, Known>
    : Suffixed<Type, BaseOf<Type> extends keyof Known ? Known[BaseOf<Type>] : string>;
type WrittenValues = Omit<Values, 'timestamptz'> & { timestamptz: Date | string };
/** `& {}` drops the alias, which a user's declaration file could not name. */
export type RowOf<Declared extends Columns> = {
  readonly [Name in keyof Declared]: ValueOf<Declared[Name], Values>;
} & {};
type Flat<Fields> = { [Name in keyof Fields]: Fields[Name] } & {};
export type WrittenOf<Declared extends Columns> = Flat<
  {
    readonly [Name in keyof Declared as Declared[Name] extends { default: true } ? never : Name]: ValueOf<
      Declared[Name],
      WrittenValues
    >;
  } & {
    readonly [Name in keyof Declared as Declared[Name] extends { default: true } ? Name : never]?:
      ValueOf<Declared[Name], WrittenValues> | undefined;
  }
>;
export type AnyRow = Readonly<Record<string, unknown>>;

/** A value that is cheap to compare and cannot be changed in place: an object or a JSON value is its text. */
export type Cell = string | number | bigint | boolean | null | undefined;

export function textOf(cell: Cell): string | null {
  if (typeof cell === 'string') return cell;
  return cell === null || cell === undefined ? null : Object.is(cell, -0) ? '-0' : String(cell);
}

export const isDeclarable = (type: string): type is keyof Values => Object.hasOwn(SPELLINGS, type);

const text = { parse: String, spell: (value: unknown) => (typeof value === 'string' ? value : String(value)) };
const whole = { parse: Number, spell: String };
const float = { parse: Number, spell: (value: number) => (Object.is(value, -0) ? '-0' : String(value)) };

const SPELLINGS: Record<keyof Values, Spelling> = {
  text,
  uuid: text,
  numeric: text,
  date: text,
  timestamp: { parse: String, spell: (time: Date) => spellTime(new Date(time)) },
  bigint: { parse: BigInt, spell: String },
  smallint: whole,
  integer: whole,
  real: float,
  'double precision': float,
  boolean: { parse: (letter) => letter === 't', spell: String },
  timestamptz: { parse: parseTime, spell: spellTime },
  bytea: {
    parse: pg.types.getTypeParser(pg.types.builtins.BYTEA) as Spelling['parse'],
    spell: (bytes: Buffer) => `\\x${bytes.toString('hex')}`,
  },
  json,
  jsonb: json,
};

const ARRAY_SPELLINGS = new Map(Object.values(SPELLINGS).map((element) => [element, arraySpelling(element)]));

/** One declared column. Its values travel as text. */
export class Column {
  readonly name: string;
  readonly quoted: string;
  /** The type without `[]` and `?`. */
  readonly base: keyof Values | 'enum' | 'other';
  /** The type in SQL. */
  readonly type: string;
  readonly labels: readonly string[] | undefined;
  readonly isArray: boolean;
  readonly isNullable: boolean;
  readonly hasDefault: boolean;
  /** Its entry in the list of a SELECT. */
  readonly selected: string;
  /** Set if the column is selected as text, because pg would read it as something else than it is declared. */
  readonly parse: Spelling['parse'] | undefined;
  readonly #spelling: Spelling;

  constructor(name: string, declared: ColumnType, table: string) {
    const options: { enum?: unknown; type?: unknown; values?: readonly string[]; default?: true } =
      typeof declared === 'object' ? { ...declared } : {};
    const given = options.enum ?? options.type ?? declared;
    const [, base = '', brackets = '', mark] = /^(.+?)(\[\])?(\?)?$/.exec(typeof given === 'string' ? given : '') ?? [];
    if (base === '' || (given === declared && !isDeclarable(base))) {
      throw new UsageError(
        `The column ${name} of ${table} has the unknown type ${JSON.stringify(declared)}. ` +
          `The types are ${Object.keys(SPELLINGS).join(', ')}, { enum: 'name' } and { type: 'name' }.`,
      );
    }
    this.name = name;
    this.quoted = pg.escapeIdentifier(name);
    this.base = options.enum ? 'enum' : isDeclarable(base) ? base : 'other';
    this.type = (isDeclarable(this.base) ? base : quoteName(base)) + brackets;
    this.labels = options.values;
    this.isArray = brackets !== '';
    this.isNullable = mark !== undefined;
    this.hasDefault = options.default === true;
    const element = isDeclarable(this.base) ? SPELLINGS[this.base] : text;
    this.#spelling = (this.isArray && ARRAY_SPELLINGS.get(element)) || element;
    this.parse = this.isArray ? this.#spelling.parse : undefined;
    // A cast to text may differ from the type's own text, as for inet.
    const asText = this.isArray || ['date', 'timestamp', 'other'].includes(this.base);
    this.selected = asText
      ? `CASE num_nulls(${this.quoted}) WHEN 0 THEN concat(${this.quoted}) END AS ${this.quoted}`
      : this.quoted;
  }

  get isJson(): boolean {
    return this.#spelling === json;
  }

  /** Also as the elements of an array. */
  get holdsJson(): boolean {
    return this.base === 'json' || this.base === 'jsonb';
  }

  /** What a rule would read after it has written `value`. */
  asRead(value: unknown): unknown {
    return this.base === 'timestamptz' ? this.#asTime(value ?? null) : (value ?? null);
  }

  #asTime(value: unknown): unknown {
    if (Array.isArray(value) && value.flat().some((part) => typeof part === 'string'))
      return value.map((part) => this.#asTime(part));
    if (typeof value !== 'string') return value;
    const zoned = zonedTime(value);
    if (!zoned) throw new Error(`The ${this.name} of a row must be a Date, or an ISO time with its zone`);
    return parseTime(zoned);
  }

  cellOf(value: unknown): Cell {
    if (value === null || value === undefined) return value;
    return typeof value === 'object' || this.isJson ? this.#spelling.spell(value as never) : (value as Cell);
  }

  /** The value that Postgres spells so. */
  read(text: string): unknown {
    return this.#spelling.parse(text);
  }

  /** One parameter with the texts of many of its values, for `unnest`. */
  arrayOf(texts: readonly (string | null)[]): unknown {
    return this.type === 'uuid' ? uuidArray(texts) : textArray(texts);
  }

  /** Yields the values of that parameter, each still to be cast to the column's type. */
  unnest(parameter: number): string {
    return `unnest($${parameter}::${this.type === 'uuid' ? 'uuid' : 'text'}[])`;
  }

  spell(value: unknown): string | null {
    return textOf(this.cellOf(value));
  }
}

/** Quotes `name` or `schema.name`. */
export function quoteName(name: string): string {
  return name.split('.').map(pg.escapeIdentifier).join('.');
}

function arraySpelling(element: Spelling): Spelling {
  const spellPart = (part: unknown): string => {
    if (Array.isArray(part) && element !== json) return spell(part);
    const isSpelled = typeof part === 'string' && element !== json;
    return arrayElement(isSpelled ? part : part === null || part === undefined ? null : element.spell(part as never));
  };
  const spell = (parts: unknown[]) => `{${parts.map(spellPart).join(',')}}`;
  return remembering({ parse: arrayOf(element.parse), spell });
}
