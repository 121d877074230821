import { claimWaiting, findWork, wakeForArrivals } from '../state/waking.ts';
import type { ActivePipeline } from './config/config.ts';
import type { Engine } from './engine.ts';

/** A pipeline whose waiting events may be tried now, and how many in one batch. */
export interface Wakeable {
  readonly pipeline: ActivePipeline;
  readonly maxEvents: number;
}

/** Passes arrivals on, and tries one batch of each pipeline's woken or due events. Resolves to whether there was any work. */
export async function tryWaitingEvents(
  { database, processor }: Engine,
  wakeable: readonly Wakeable[],
): Promise<boolean> {
  const pipelines = wakeable.map(({ pipeline }) => pipeline);
  let { arrivals, ready } = await findWork(database, pipelines);
  let worked = false;
  if (arrivals) {
    worked = await database.transaction(wakeForArrivals);
    ready = (await findWork(database, pipelines)).ready;
  }
  const tries = await Promise.allSettled(
    wakeable
      .filter((_, index) => ready.includes(index))
      .map(async ({ pipeline, maxEvents }) => {
        const claimed = await database.transaction((sql) => claimWaiting(sql, pipeline, maxEvents));
        worked ||= claimed.length > 0;
        await processor.process(
          pipeline,
          claimed.map((waiting) => ({ record: waiting.record, waiting })),
        );
      }),
  );
  for (const tried of tries) if (tried.status === 'rejected') throw tried.reason;
  return worked;
}
