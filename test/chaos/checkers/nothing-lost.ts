import { effectOf, positionOf, type History } from '../history.ts';
import { markOf } from '../reference/model.ts';
import { withheldCauses } from './withheld.ts';

/** Every event is handled, even one that changes nothing, and all that it should publish is in Kafka or was withheld. */
export function* nothingLost(history: History) {
  const { input, actual, expected } = history;
  const unhandled = expected.inbox.difference(actual.inbox);
  for (const message of unhandled.size > 0 ? input : [])
    if (unhandled.delete(markOf(message))) yield `${positionOf(message)} was never handled`;

  const published = new Set(actual.published.map(effectOf));
  const withheld = withheldCauses(history);
  for (const sent of expected.published)
    if (!published.has(effectOf(sent)) && !withheld.has(sent.headers.CorrelationId))
      yield `${effectOf(sent)} was never published`;
}
