import type { History } from '../history.ts';
import { markOf } from '../reference/model.ts';

/** The `MessageId`s of the input that the final database handled while it recovered, and so published nothing for. */
export function withheldCauses({ input, withheld, restores }: History): Set<string | undefined> {
  const handled = restores > 0 ? input.filter((message) => withheld.has(markOf(message))) : [];
  return new Set(handled.map(({ headers }) => headers.MessageId));
}
