import { effectOf, type History, type Sent } from '../history.ts';
import { contrast, differences } from './differences.ts';

const fields = ({ topic, headers, value }: Sent) => ({ topic, CreatedAt: headers.CreatedAt, ...JSON.parse(value) });

/** The rows, the events that still wait, and what each published event says are those of a one-at-a-time run. */
export function* sameResult({ actual, expected }: History) {
  for (const [table, rows] of Object.entries(actual.tables))
    yield* differences(`${table} row`, rows, expected.tables[table] ?? []);

  const due = new Map(expected.published.map((sent) => [effectOf(sent), sent]));
  for (const sent of actual.published) {
    const wanted = due.get(effectOf(sent));
    const unlike = wanted && contrast(fields(sent), fields(wanted));
    if (unlike) yield `${effectOf(sent)}: ${unlike}`;
  }
}
