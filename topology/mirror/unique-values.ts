import type { Sql } from '../../core/postgres/database.ts';
import { digest } from '../../core/digest.ts';
import type { UniqueIndex } from '../../state/tables/catalog.ts';
import { ask, shown, type Relation, type Step, type Values, type Wait } from './relation.ts';
import type { Target, TextRow } from './target.ts';

const holderName = ({ name }: UniqueIndex, key: string) => `${name} is freed by ${shown(key)}`;

export class UniqueValues implements Relation {
  readonly #target: Target;
  readonly #sql: Sql;
  readonly #uniques: readonly UniqueIndex[];
  /** By index and the values that it reads: the indexed value, and the row that held it before the batch. */
  readonly #wanted = new Map<string, { value: string; holder: string | null }>();
  /** By index and indexed value, the row that has taken it in this batch; and by index and row, what it holds now. */
  readonly #takers = new Map<string, string>();
  readonly #holdings = new Map<string, string | undefined>();

  constructor(target: Target, sql: Sql, uniques: readonly UniqueIndex[]) {
    this.#target = target;
    this.#sql = sql;
    this.#uniques = uniques.filter(
      ({ isExclusion, reads }) => !isExclusion && reads.every((name) => target.writes(name)),
    );
  }

  get isEmpty(): boolean {
    return this.#uniques.length === 0;
  }

  read(steps: readonly Step[]): Promise<unknown> {
    return Promise.all(this.#uniques.map((index) => this.#readHolders(index, steps)));
  }

  waitOf(step: Step): Wait | undefined {
    const { table } = this.#target.options;
    for (const index of this.#uniques) {
      const wanted = this.#wantedBy(step, index);
      const stays = wanted?.holder != null && !this.#holdings.has(`${index.name} ${wanted.holder}`);
      const holder = stays ? wanted.holder! : wanted && this.#takers.get(`${index.name} ${wanted.value}`);
      if (holder === undefined || holder === step.key) continue;
      return {
        waitFor: holderName(index, holder),
        code: 'VALUE_TAKEN',
        reason: `Another row of ${table} holds the value that ${index.name} keeps unique.`,
      };
    }
    return undefined;
  }

  createdBy(step: Step): string[] {
    return this.#uniques.flatMap((index) =>
      step.before && this.#changes(step, index) ? holderName(index, step.key) : [],
    );
  }

  keep(step: Step): void {
    for (const index of this.#uniques.filter((each) => this.#changes(step, each))) {
      const [row, value] = [`${index.name} ${step.key}`, this.#wantedBy(step, index)?.value];
      this.#takers.delete(`${index.name} ${this.#holdings.get(row)}`);
      this.#holdings.set(row, value);
      if (value !== undefined) this.#takers.set(`${index.name} ${value}`, step.key);
    }
  }

  /** The row with its unique values out of the way, as far as its columns allow: null, or else something made up. */
  vacated(row: TextRow, key: string): TextRow {
    const { catalog, key: keyColumns } = this.#target;
    const isTied = (name: string) =>
      keyColumns.some((column) => column.name === name) ||
      catalog.foreignKeys.some(({ parent }) => parent.oid === catalog.oid && parent.columns.includes(name));
    const standIn = (name: string) => {
      const { base, modifier, isNotNull, isArray, isDomain } = catalog.columns.get(name)!;
      if (isTied(name) || !isNotNull) return isTied(name) ? undefined : null;
      if (
        isArray ||
        isDomain ||
        catalog.checks.some(({ reads }) => reads.includes(name)) ||
        catalog.foreignKeys.some(({ child }) => child.oid === catalog.oid && child.columns.includes(name))
      )
        return undefined;
      const number = `-${parseInt(digest(key).slice(0, 7), 16)}`;
      return {
        text: digest(key).slice(0, modifier < 0 ? undefined : modifier - 4),
        uuid: digest(key),
        integer: number,
        bigint: number,
      }[base];
    };
    const changes = this.#uniques.flatMap(({ columns, reads }) =>
      (columns ?? reads)
        .map((name) => [name, standIn(name)] as const)
        .filter(([, value]) => value !== undefined)
        .slice(0, 1),
    );
    return { ...row, ...Object.fromEntries(changes) };
  }

  async #readHolders(index: UniqueIndex, steps: readonly Step[]): Promise<void> {
    const { name, parts, reads, condition, hasDistinctNulls } = index;
    const { table, storedKey } = this.#target;
    const asked = steps.map((step) =>
      step.after && this.#changes(step, index) ? this.#valuesOf(step.after, reads) : undefined,
    );
    const aliases = parts.map((_, at) => `"#${at}"`);
    const same = parts.map(
      (part, at) =>
        `((${part}) = ${aliases[at]}${hasDistinctNulls ? '' : ` OR (${part}) IS NULL AND ${aliases[at]} IS NULL`})`,
    );
    const found = await ask<{ value: string; holder: string | null }>(
      this.#sql,
      this.#target,
      reads,
      asked,
      (given) =>
        `SELECT "#values", ROW(${aliases.join(', ')})::text AS value,
         (SELECT ${storedKey} FROM ${table.quoted} AS stored WHERE ${same.join(' AND ')} AND ${condition ?? 'true'} LIMIT 1) AS holder
       FROM (SELECT "#values", ${parts.map((part, at) => `${part} AS ${aliases[at]}`).join(', ')} FROM ${given} WHERE ${condition ?? 'true'}) AS wanted
       WHERE ${hasDistinctNulls ? `num_nulls(${aliases.join(', ')}) = 0` : 'true'}`,
    );
    for (const { '#values': values, value, holder } of found)
      this.#wanted.set(`${name} ${values}`, { value, holder: holder && table.canonical(holder) });
  }

  #wantedBy(step: Step, index: UniqueIndex) {
    return step.after && this.#changes(step, index)
      ? this.#wanted.get(`${index.name} ${this.#valuesOf(step.after, index.reads)}`)
      : undefined;
  }

  #changes({ before, after }: Step, { reads }: UniqueIndex): boolean {
    return before && after ? reads.some((name) => before[name] !== after[name]) : before !== after;
  }

  #valuesOf(row: TextRow, names: readonly string[]): Values {
    return JSON.stringify(names.map((name) => row[name] ?? null));
  }
}
