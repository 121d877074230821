/** Foresees whether a constraint would refuse a change. Where it errs, Postgres refuses the batch, which is halved. */
import pg from 'pg';
import type { Sql } from '../../core/postgres/database.ts';
import { digest } from '../../core/digest.ts';
import { isPostgresError } from '../../core/failure.ts';
import { textArray } from '../../state/text-array.ts';
import type { Target, TextRow } from './target.ts';

export interface Wait {
  readonly waitFor: string;
  readonly code: string;
  readonly reason: string;
}

/** A row before and after a change. */
export interface Step {
  readonly key: string;
  readonly before: TextRow | undefined;
  readonly after: TextRow | undefined;
}

/** A table's constraints of one kind, during a batch. */
export interface Relation {
  readonly isEmpty: boolean;
  /** Asks about all that these steps will need to know. */
  read(steps: readonly Step[]): Promise<unknown>;
  /** What the step must wait for, if anything. */
  waitOf(step: Step): Wait | undefined;
  /** The names that the step would create. */
  createdBy(step: Step): string[];
  keep(step: Step): void;
}

/** Of some columns, as a JSON list. */
export type Values = string;

export const quoted = pg.escapeIdentifier;
/** Other values may be personal. */
export const shown = (text: string) => (/^(-?\d{1,19}|[\da-f-]{36})$/.test(text) ? text : digest(text));

/** Runs a statement on the subquery `given`, which has the columns `names`, and their `#values`. */
export async function ask<Row>(
  sql: Sql,
  { table }: Target,
  names: readonly string[],
  asked: readonly (Values | undefined)[],
  statementOn: (given: string) => string,
) {
  const distinct = [...new Set(asked)].filter((values) => values !== undefined);
  if (distinct.length === 0) return [];
  const lists = distinct.map((values) => JSON.parse(values) as (string | null)[]);
  const columns = names.map((name, at) => `unnest($${at + 2}::text[])::${table.column(name).type} AS ${quoted(name)}`);
  const statement = statementOn(`(SELECT unnest($1::text[]) AS "#values", ${columns.join(', ')}) AS given`);
  const parameters = [distinct, ...names.map((_, at) => lists.map((list) => list[at] ?? null))].map(textArray);
  return sql.query<Row & { '#values': Values }>(statement, parameters).catch((error: unknown) => {
    if (isPostgresError(error) && !error.table) Object.assign(error, { table: table.name, column: names.join(' or ') });
    throw error;
  });
}
