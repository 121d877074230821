import { isAnnouncement, type History } from '../history.ts';
import { accepted, isAlike, retrace, type View } from './consumer.ts';

/** A recovery announces only what is true and what consumers lack, and leaves them with all that it withheld. */
export function* trueRecovery(history: History) {
  if (history.restores === 0) return;
  const held = new Map<string, View>();
  /** What was held before an announced block, whose snapshot follows. */
  const beforeSignal = new Map<string, View | undefined>();
  for (const { sent, where, isSnapshot, before, after, isTrue } of retrace(history)) {
    held.set(where, after);
    const known = beforeSignal.has(where) ? beforeSignal.get(where) : before;
    beforeSignal.delete(where);
    if (!isAnnouncement(sent)) continue;
    const what = `${where}: version ${after.version} announced`;
    if (!isTrue) yield `${what} a state that was past, or never was`;
    if (!isSnapshot) beforeSignal.set(where, before);
    else if (isAlike(known, after) && known?.reason === after.reason) yield `${what} nothing new`;
  }
  const due = new Map<string, View>(accepted(history.expected.published).map(({ where, after }) => [where, after]));
  for (const [where, view] of due)
    if (!isAlike(held.get(where), view))
      yield `${where}: consumers hold ${JSON.stringify(held.get(where))}, not ${JSON.stringify(view)}`;
}
