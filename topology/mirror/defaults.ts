/** Kafka Connect writes a column's default in place of a null, unless it is told not to. No record shows which it does. */
import { stringify } from '../../codec/json/json.ts';
import { OutageError } from '../../core/failure.ts';
import type { FoundColumn } from '../../state/tables/catalog.ts';
import { canonicalOf } from '../../state/tables/value-text.ts';
import type { Target, TextRow } from './target.ts';

/** What Debezium takes for a default that is computed, such as `now()`. */
const BLANK = /^([0:.-]*|1970-01-01[ T0:.+Z]*|\{\}|f|PT0S)$/;

interface Written {
  readonly after?: Readonly<Record<string, unknown>> | null;
  readonly types: Readonly<Record<string, string>> | undefined;
  readonly defaults?: Readonly<Record<string, unknown>> | undefined;
}

/** Throws an `OutageError` if a value may stand for a null. Without a schema, the table's defaults stand for the source's. */
export function requireTrueNulls(
  topic: string,
  row: TextRow,
  { after, types, defaults }: Written,
  target: Target,
): void {
  const { connector = {} } = target.options;
  if (connector['replace.null.with.default'] === false) return;

  function isDefault(field: string, column: FoundColumn, text: string): boolean {
    if (types) return stringify(after?.[field]) === stringify(defaults?.[field]);
    const [fallback, canonical] = [target.unsetOf(column.name, {}), canonicalOf(column)];
    return fallback === undefined ? BLANK.test(text) : fallback !== null && canonical(fallback) === canonical(text);
  }

  for (const field in types ? defaults : after) {
    const column = target.columnOf(field);
    if (!column || column.isNotNull || !(types || column.hasDefault)) continue;
    const text = row[column.name];
    if (typeof text !== 'string' || !isDefault(field, column, text)) continue;
    throw new OutageError(
      `The field ${field} of ${topic} has its default, which Kafka Connect also writes for a null. ` +
        `Make the column NOT NULL if it never is. Or else set replace.null.with.default=false on the converter and on flattening, ` +
        `take a snapshot, and give mirror() { connector: { 'replace.null.with.default': false } }.`,
    );
  }
}
