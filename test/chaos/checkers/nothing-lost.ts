import { effectOf, positionOf, type History } from '../history.ts';
import { markOf } from '../reference/model.ts';

/** Every event is handled, even one that changes nothing, and all that it should publish is in Kafka. */
export function* nothingLost({ input, actual, expected }: History) {
  const unhandled = expected.inbox.difference(actual.inbox);
  for (const message of unhandled.size > 0 ? input : [])
    if (unhandled.delete(markOf(message))) yield `${positionOf(message)} was never handled`;

  const published = new Set(actual.published.map(effectOf));
  for (const effect of expected.published.map(effectOf))
    if (!published.has(effect)) yield `${effect} was never published`;
}
