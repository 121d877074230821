import { isDeepStrictEqual } from 'node:util';
import { effectOf, type History, type Sent } from '../history.ts';

const content = ({ topic, key, headers, value }: Sent) => ({ topic, key, headers, value });

/** An effect has one `MessageId`, which may be repeated unchanged. Nothing happens that should not. */
export function* nothingDoubled({ actual, expected, dlqRowsWritten }: History) {
  const due = new Set(expected.published.map(effectOf));
  const published = new Set<string>();
  for (const [id, [first, ...repeats]] of Map.groupBy(actual.published, ({ headers }) => headers.MessageId)) {
    const effect = effectOf(first!);
    if (published.has(effect)) yield `${effect} was published again, as ${id}`;
    else if (!due.has(effect)) yield `${effect} should not have been published`;
    published.add(effect);
    if (repeats.some((repeat) => !isDeepStrictEqual(content(repeat), content(first!))))
      yield `${id} was repeated with other content`;
  }
  for (const mark of actual.inbox.difference(expected.inbox)) yield `the inbox should not hold ${mark}`;
  if (dlqRowsWritten > actual.letters.length)
    yield `${dlqRowsWritten} DLQ records were written for ${actual.letters.length} dead letters`;
}
