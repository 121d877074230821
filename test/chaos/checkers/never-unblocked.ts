import { USERS } from '../../../identity/topics.ts';
import type { Change, History } from '../history.ts';
import { accepted, isShutOut, retrace } from './consumer.ts';

/** A consumer lifts a block only when Talent or the operator did, and PIN's own blocks outlast every restore. */
export function* neverUnblocked(history: History) {
  for (const { sent, before, after, isTrue } of retrace(history))
    if (sent.topic === USERS && isShutOut(before) && !isShutOut(after) && !isTrue)
      yield `${sent.key} was ${before!.status}, and version ${after.version} showed them as ${after.status}`;

  const { changes, published, users } = history.pin;
  const steps = [...accepted(published.filter(({ topic }) => topic === USERS))];
  for (const [userId, own] of Map.groupBy(changes, (change) => change.userId)) {
    const shown = steps.filter(({ sent }) => sent.key === userId);
    for (const { sent, after } of shown)
      if (!isShutOut(after) && isBlockedAt(own, Date.parse(sent.headers.CreatedAt!)))
        yield `${userId} was blocked in PIN, and version ${after.version} showed them as ${after.status}`;
    if (!isBlockedAt(own, Infinity)) continue;
    if (users.find(({ key }) => key === userId)?.status !== 'Blocked')
      yield `the database lost PIN's block of ${userId}`;
    if (!isShutOut(shown.at(-1)?.after)) yield `consumers lack PIN's block of ${userId}`;
  }
}

/** From a block's answer until the next change is asked for. */
function isBlockedAt(changes: Change[], time: number): boolean {
  const last = changes.findLast(({ askedAt }) => askedAt <= time);
  return last?.action === 'block' && last.doneAt < time;
}
