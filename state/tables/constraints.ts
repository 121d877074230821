import type pg from 'pg';
import type { Sql } from '../../core/postgres/database.ts';
import { SplitError } from '../../core/failure.ts';
import { inParts } from '../row-set.ts';
import { textArray } from '../text-array.ts';
import type { Catalog, FoundColumn, UniqueIndex } from './catalog.ts';
import { textOf, type Cell } from './column.ts';
import type { StoredTable } from './stored-table.ts';
import { storesAsItIs } from './value-text.ts';

type Cells = readonly Cell[];

/** One step of a row from a state to the next. */
interface Step {
  readonly before: { readonly cells: Cells } | undefined;
  readonly after: { readonly cells: Cells } | undefined;
  /** The last `after` that was found to be stored as it is. */
  sound?: object | undefined;
}

/** What Postgres may refuse or alter in the rows that one batch gives a table, and so which states it must see. */
export class Constraints {
  /** Those beside the key's own that read a declared column. */
  readonly uniques: readonly UniqueIndex[];
  /** The places of the declared columns that only Postgres fills. */
  readonly generated: readonly number[];
  /** For each declared column: its entry in the catalog, and whether only a write can judge its values. */
  readonly found: readonly (FoundColumn | undefined)[];
  readonly #isJudged: readonly boolean[];
  readonly #stores: readonly (((cell: NonNullable<Cell>) => boolean) | undefined)[];
  readonly #table: StoredTable;
  readonly #hasTriggers: boolean;
  /** The CHECKs that can judge a state which is never written, and the places of the columns that they read. */
  readonly #checks: readonly string[];
  readonly #checked: readonly number[];
  readonly #passedOver: Cells[] = [];

  constructor(table: StoredTable, catalog: Catalog) {
    const placeOf = (name: string) => this.found.findIndex((found) => found?.name === name);
    this.#table = table;
    this.#hasTriggers = catalog.triggers !== null;
    this.found = table.columns.map(({ name }) => catalog.columns.get(name));
    this.#stores = this.found.map((found, index) => found && storesAsItIs(found, table.columns[index]!.holdsJson));
    this.generated = [...table.columns.keys()].filter((index) => table.isGenerated(index, catalog));
    this.uniques = catalog.uniques.filter(
      ({ columns, reads, isExclusion }) =>
        reads.some((name) => placeOf(name) >= 0) &&
        (isExclusion || !table.key.columns.every(({ name }) => columns?.includes(name))),
    );

    // What a rule has of JSON or of a time may say less than the row does.
    const isExact = (place: number) =>
      place >= 0 && !table.columns[place]!.holdsJson && table.columns[place]!.base !== 'timestamptz';
    const { apart = [], inWrites = [] } = Object.groupBy(catalog.checks, ({ reads }) =>
      reads.map(placeOf).every(isExact) ? 'apart' : 'inWrites',
    );
    this.#checks = apart.map(({ condition }) => condition);
    this.#checked = [...new Set(apart.flatMap(({ reads }) => reads.map(placeOf)))];

    const judged = new Set([
      ...[...inWrites, ...this.uniques].flatMap(({ reads }) => reads),
      ...catalog.foreignKeys.flatMap(({ child, parent }) =>
        [child, parent].flatMap((end) => (end.oid === catalog.oid ? end.columns : [])),
      ),
    ]);
    const judgesAll =
      catalog.hasPolicies ||
      catalog.hasOtherChecks ||
      [...catalog.columns.values()].some(({ generated }) => generated === 'expression');
    this.#isJudged = this.found.map((found) => judgesAll || !found || found.isDomain || judged.has(found.name));
  }

  /** Whether the row will surely be stored just as the rule returned it. */
  isStoredAsWritten(step: Step): boolean {
    if (this.#hasTriggers || (step.after && this.generated.length > 0)) return false;
    for (let index = 0; index < this.found.length; index++) if (this.#isDoubtful(step, index)) return false;
    step.sound = step.after;
    return true;
  }

  /**
   * Whether the state that `last` leads to may stay unwritten, since that of `next` follows. With `mayCheckApart`, a
   * CHECK is no reason to write it, and `check` must then be called.
   */
  passOver(last: Step, { after }: Step, mayCheckApart: boolean): boolean {
    const passed = last.after?.cells;
    if (!passed) return !last.before && this.#checks.length === 0 && !this.#isJudged.includes(true);
    let needsCheck = false;
    for (let index = 0; index < passed.length; index++) {
      if (after && Object.is(passed[index], after.cells[index])) continue;
      if (this.#isJudged[index] || this.#isDoubtful(last, index)) return false;
      needsCheck ||= this.#checked.includes(index);
    }
    if (!needsCheck) return true;
    if (!mayCheckApart || this.#checked.some((index) => passed[index] === undefined)) return false;
    this.#passedOver.push(passed);
    return true;
  }

  /** Has Postgres judge the states that were passed over. One that fails must have a transaction of its own. */
  async check(sql: Sql): Promise<void> {
    if (this.#passedOver.length === 0) return;
    const columns = this.#checked.map((place, index) => {
      const { quoted, type } = this.#table.columns[place]!;
      // The empty subquery lends the column's collation.
      const value = `value${index}::${type}::${this.found[place]!.type}`;
      return `coalesce(${value}, (SELECT ${quoted} FROM ${this.#table.quoted} LIMIT 0)) AS ${quoted}`;
    });
    const arrays = this.#checked.map((_, index) => `unnest($${index + 1}::text[]) AS value${index}`);
    const statement = `SELECT FROM (SELECT ${columns.join(', ')} FROM (SELECT ${arrays.join(', ')}) AS given) AS passed
      WHERE ${this.#checks.map((condition) => `NOT (${condition})`).join(' OR ')} LIMIT 1`;
    // Nothing here waits, so that the states are garbage while Postgres judges them.
    const answers = inParts(this.#passedOver).map((part) =>
      sql.query(
        statement,
        this.#checked.map((place) => textArray(part.map((cells) => textOf(cells[place])))),
      ),
    );
    return Promise.all(answers).then(splitIfAny);
  }

  /** Postgres does not say which column's type has refused a value. Only a doubtful one can have. */
  nameColumn(error: pg.DatabaseError, steps: readonly Step[]): void {
    if (error.table !== this.#table.name || error.column || !(error.code?.startsWith('22') || error.dataType)) return;
    const suspects = steps.flatMap((step) =>
      this.#table.columns.flatMap(({ name }, index) => {
        const cell = step.after?.cells[index];
        const isSuspect = error.dataType ? this.found[index]?.isDomain : cell !== null && this.#isDoubtful(step, index);
        return cell !== undefined && isSuspect ? { name, isQuoted: error.message.includes(`"${textOf(cell)}"`) } : [];
      }),
    );
    const quoted = suspects.filter(({ isQuoted }) => isQuoted);
    error.column = [...new Set((quoted.length > 0 ? quoted : suspects).map(({ name }) => name))].join(' or ');
  }

  #isDoubtful({ before, after, sound }: Step, index: number): boolean {
    if (!after || after === sound) return false;
    const cell = after.cells[index];
    if (before && Object.is(cell, before.cells[index])) return false;
    return cell === null ? this.found[index]?.isNotNull !== false : cell === undefined || !this.#stores[index]?.(cell);
  }
}

function splitIfAny(refused: readonly unknown[][]): void {
  if (refused.some(({ length }) => length > 0)) throw new SplitError();
}
