import type { Sql } from '../../core/postgres/database.ts';
import type { ForeignKey } from '../../state/tables/catalog.ts';
import { canonicalOf } from '../../state/tables/value-text.ts';
import { ask, quoted, shown, type Relation, type Step, type Values, type Wait } from './relation.ts';
import type { Target, TextRow } from './target.ts';

const parentName = ({ parent }: ForeignKey, values: Values) =>
  `${parent.table} ${parent.columns.join()} ${shown((JSON.parse(values) as string[]).join())}`;
const childName = (key: ForeignKey, values: Values) => `${parentName(key, values)} loses a child`;

export class ForeignKeys implements Relation {
  readonly #target: Target;
  readonly #sql: Sql;
  readonly #toParents: readonly ForeignKey[];
  readonly #toChildren: readonly ForeignKey[];
  /** By `parentName`. */
  readonly #missingParents = new Set<string>();
  /** By foreign key and values. */
  readonly #children = new Map<string, number>();

  constructor(target: Target, sql: Sql) {
    const { foreignKeys, oid } = target.catalog;
    const isWritten = (names: readonly string[]) => names.every((name) => target.writes(name));
    this.#target = target;
    this.#sql = sql;
    this.#toParents = foreignKeys.filter(({ child }) => child.oid === oid && isWritten(child.columns));
    this.#toChildren = foreignKeys.filter(({ parent }) => parent.oid === oid && isWritten(parent.columns));
  }

  get isEmpty(): boolean {
    return this.#toParents.length + this.#toChildren.length === 0;
  }

  read(steps: readonly Step[]): Promise<unknown> {
    return Promise.all([
      ...this.#toParents.map((key) => this.#readParents(key, steps)),
      ...this.#toChildren.map((key) => this.#readChildren(key, steps)),
    ]);
  }

  waitOf(step: Step): Wait | undefined {
    for (const key of this.#toParents) {
      const values = this.#gained(step, key.child.columns);
      if (
        !values ||
        !this.#missingParents.has(parentName(key, values)) ||
        values === this.#ownValues(step.after, key, 'parent')
      )
        continue;
      return {
        waitFor: parentName(key, values),
        code: 'PARENT_MISSING',
        reason: `${key.parent.table} lacks the row that ${key.name} asks for.`,
      };
    }
    for (const key of this.#toChildren) {
      const values = this.#orphaned(step, key);
      const own = Number(values === this.#ownValues(step.before, key, 'child'));
      if (!values || (this.#children.get(this.#idOf(key, values)) ?? 0) <= own) continue;
      return {
        waitFor: childName(key, values),
        code: 'CHILDREN_REMAIN',
        reason: `Rows of ${key.child.table} still refer to the row, by ${key.name}.`,
      };
    }
    return undefined;
  }

  createdBy(step: Step): string[] {
    const names = [];
    for (const key of this.#toChildren)
      names.push(...[this.#gained(step, key.parent.columns) ?? []].flat().map((values) => parentName(key, values)));
    for (const key of this.#toParents)
      names.push(...[this.#lost(step, key.child.columns) ?? []].flat().map((values) => childName(key, values)));
    return names;
  }

  keep(step: Step): void {
    for (const key of this.#toParents.filter((each) => this.#toChildren.includes(each))) {
      const [gained, lost] = [this.#gained(step, key.parent.columns), this.#lost(step, key.parent.columns)];
      if (lost) this.#missingParents.add(parentName(key, lost));
      if (gained) this.#missingParents.delete(parentName(key, gained));
      for (const [values, more] of [
        [this.#gained(step, key.child.columns), 1],
        [this.#lost(step, key.child.columns), -1],
      ] as const)
        if (values)
          this.#children.set(this.#idOf(key, values), (this.#children.get(this.#idOf(key, values)) ?? 0) + more);
    }
  }

  async #readParents(key: ForeignKey, steps: readonly Step[]): Promise<void> {
    const { child, parent } = key;
    const asked = steps.map((step) => this.#gained(step, child.columns));
    const missing = await ask(
      this.#sql,
      this.#target,
      child.columns,
      asked,
      (given) =>
        `SELECT "#values" FROM ${given} WHERE NOT EXISTS (SELECT FROM ${parent.table} AS other WHERE ${matches(parent.columns, child.columns)})`,
    );
    for (const row of missing) this.#missingParents.add(parentName(key, row['#values']));
  }

  async #readChildren(key: ForeignKey, steps: readonly Step[]): Promise<void> {
    const { child, parent } = key;
    const asked = steps.map((step) => this.#orphaned(step, key));
    const [, counts] = await Promise.all([
      // A child that came in between would be deleted with its parent.
      key.cascades &&
        ask(
          this.#sql,
          this.#target,
          parent.columns,
          asked,
          (given) =>
            `SELECT FROM ${given}, ${parent.table} AS other WHERE ${matches(parent.columns, parent.columns)} FOR UPDATE OF other`,
        ),
      ask<{ count: number }>(
        this.#sql,
        this.#target,
        parent.columns,
        asked,
        (given) => `SELECT "#values", (
        SELECT count(*)::int FROM (SELECT FROM ${child.table} AS other WHERE ${matches(child.columns, parent.columns)} LIMIT ${child.oid === parent.oid ? 'ALL' : 1}) AS children
      ) FROM ${given}`,
      ),
    ]);
    for (const row of counts) this.#children.set(this.#idOf(key, row['#values']), row.count);
  }

  #idOf({ name, child }: ForeignKey, values: Values): string {
    return `${child.oid} ${name} ${values}`;
  }

  /** As one end of a foreign key has them. With a null among them they refer to nothing. */
  #reference(row: TextRow | undefined, names: readonly string[]): Values | undefined {
    if (!row || names.some((name) => typeof row[name] !== 'string')) return undefined;
    return JSON.stringify(names.map((name) => canonicalOf(this.#target.catalog.columns.get(name)!)(row[name]!)));
  }

  /** Those at the other end of a foreign key within the table, by which a row may refer to itself. */
  #ownValues(row: TextRow | undefined, key: ForeignKey, end: 'parent' | 'child'): Values | undefined {
    return key.child.oid === key.parent.oid ? this.#reference(row, key[end].columns) : undefined;
  }

  #gained({ before, after }: Step, names: readonly string[]): Values | undefined {
    const values = this.#reference(after, names);
    return values === this.#reference(before, names) ? undefined : values;
  }

  /** The values to which no child may refer after the step. */
  #orphaned(step: Step, key: ForeignKey): Values | undefined {
    return step.after && key.cascadesUpdates ? undefined : this.#lost(step, key.parent.columns);
  }

  #lost({ key, before, after }: Step, names: readonly string[]): Values | undefined {
    return this.#gained({ key, before: after, after: before }, names);
  }
}

function matches(ofOther: readonly string[], ofGiven: readonly string[]): string {
  return ofOther.map((name, at) => `other.${quoted(name)} = given.${quoted(ofGiven[at]!)}`).join(' AND ');
}
