import { filter, firstValueFrom, merge, startWith } from 'rxjs';
import { UsageError } from '../core/errors.ts';
import type { StreamRecord } from '../core/record.ts';
import { DumpSource } from '../sources/dump/dump-source.ts';
import type { PartitionFeed, PartitionReader } from '../sources/source.ts';
import { wakeAll } from '../state/waking.ts';
import type { Engine } from './engine.ts';
import { Runner } from './runner.ts';
import { tryWaitingEvents } from './waker.ts';

/**
 * Runs records through the engine's topologies with no broker, until all are handled and no waiting event can move.
 * Nobody is there to wait an outage out, so one rejects.
 */
export async function replay(engine: Engine, records: AsyncIterable<StreamRecord[]>): Promise<void> {
  const runners = engine.config.topologies.map((topology) => new Runner(engine, topology));
  for (const runner of runners) runner.tune({ ...runner.tuning, paused: false });
  const settled$ = merge(...runners.map((runner) => runner.settled$));
  const outage = firstValueFrom(settled$.pipe(filter((error) => error !== undefined))).then((error) =>
    Promise.reject(error as Error),
  );
  const source = new DumpSource(records);
  try {
    source.start((feed) => share(feed, runners));
    await Promise.race([source.finished, outage]);
    await Promise.race([
      firstValueFrom(
        settled$.pipe(
          startWith(undefined),
          filter(() => runners.every(({ idle }) => idle)),
        ),
      ),
      outage,
    ]);
  } finally {
    await Promise.all([source.stop(), ...runners.map((runner) => runner.stop())]);
  }
  // A dependency may have been added by hand since an earlier run, with nobody to announce it.
  await engine.database.longTransaction((sql) =>
    wakeAll(
      sql,
      runners.map(({ topology }) => topology.name),
    ),
  );
  await drainWaiting(engine);
}

/** Tries waiting events until none is woken or due. */
export async function drainWaiting(engine: Engine, topologies = engine.config.topologies): Promise<void> {
  const wakeable = topologies.flatMap(({ pipelines, settings }) =>
    pipelines.map((pipeline) => ({ pipeline, maxEvents: settings.batch.maxEvents })),
  );
  while (await tryWaitingEvents(engine, wakeable));
}

/** Gives a dump's partition to every topology that reads its topic, at the pace of the slowest. */
function share(feed: PartitionFeed, runners: readonly Runner[]): PartitionReader {
  const topicsOf = ({ topology }: Runner) => topology.pipelines.map(({ topic }) => topic);
  const paused = new Set<Runner>();
  const readers = runners
    .filter((runner) => topicsOf(runner).includes(feed.topic))
    .map((runner) =>
      runner.assign({
        topic: feed.topic,
        partition: feed.partition,
        pause: () => paused.add(runner) && feed.pause(),
        resume: () => paused.delete(runner) && paused.size === 0 && feed.resume(),
        commit: () => {},
        lag: () => undefined,
      }),
    );
  if (readers.length === 0) {
    const known = [...new Set(runners.flatMap(topicsOf))].join(', ');
    throw new UsageError(
      `No topology reads the topic ${JSON.stringify(feed.topic)}. Pass --topic with one of: ${known}.`,
    );
  }
  return {
    push: (records, next) => readers.forEach((reader) => reader.push(records, next)),
    revoke: () => readers.forEach((reader) => reader.revoke()),
  };
}
