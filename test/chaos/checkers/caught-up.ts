import type { History } from '../history.ts';

/** Once the faults have healed, lag reaches 0 and the outbox empties, with nobody's help. */
export function* caughtUp({ offsets, unsentEvents, stall }: History) {
  if (stall) yield stall;
  for (const { topic, committed, ends } of offsets) {
    for (const partition of Object.keys({ ...committed, ...ends }).map(Number)) {
      const lag = (ends[partition] ?? 0) - (committed[partition] ?? 0);
      if (lag !== 0) yield `${topic}/${partition} has a lag of ${lag}`;
    }
  }
  if (unsentEvents > 0) yield `the outbox holds ${unsentEvents} events`;
}
