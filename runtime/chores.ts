import { randomUUID } from 'node:crypto';
import { atMost } from '../core/backoff.ts';
import { repeat, type RetryOptions } from '../core/repeat.ts';
import { HEADS_INTERVAL_MS, noteHeads } from '../state/heads.ts';
import { NOTE_INTERVAL_MS, noteHolds } from '../state/holds.ts';
import { overfullTopics } from '../state/outbox/outbox.ts';
import { prune } from '../state/prune.ts';
import { endStalledSessions } from '../state/stalled-sessions.ts';
import { findWork, wakeForArrivals } from '../state/waiting/waking.ts';
import { Caller } from './caller.ts';
import type { Engine } from './engine.ts';
import type { PositionKeeper } from './positions/keeper.ts';
import type { Recoveries } from './positions/recovery.ts';
import { fillsOutbox } from '../topology/report.ts';
import type { Runner } from './runner.ts';

const WAKE_POLL_MS = 400;
const MOST_WAKINGS = 3;
const OUTBOX_POLL_MS = 250;
const RECOVERY_POLL_MS = 500;
const NOTE_POLL_MS = 5000;
const PRUNE_STEP_MS = 100;
const PRUNE_REST_MS = 60_000;
const PRUNE_ANEW_MS = 3_600_000;

interface Parts {
  readonly engine: Engine;
  readonly runners: readonly Runner[];
  readonly keepers: readonly PositionKeeper[];
}

/** What a worker does beside its batches. Resolves once the signal has aborted and each chore has ended. */
export async function runChores(
  { engine, runners, keepers }: Parts,
  recoveries: Recoveries,
  retryOptions: RetryOptions,
): Promise<void> {
  await Promise.all([
    repeat('recover', retryOptions, async () => {
      await recoveries.advance(keepers.filter((_, index) => !runners[index]?.gate.pause));
      return RECOVERY_POLL_MS;
    }),
    repeat('note what a recovery needs', retryOptions, () => recoveries.note(keepers).then(() => NOTE_POLL_MS)),
    repeat('note the heads of the queues', retryOptions, () =>
      noteHeads(engine.database).then(() => HEADS_INTERVAL_MS),
    ),
    wakeLanes(engine, runners, retryOptions),
    ...runners.flatMap((runner) => makeCalls(engine, runner, retryOptions)),
    tellOfHolds(engine, runners, retryOptions),
    holdForOutbox(engine, runners, retryOptions),
    pruneTables(engine, retryOptions),
    endFrozenTransactions(engine, retryOptions),
  ]);
}

/** Passes arrivals on, and tells the runners which pipelines have woken events or due timers. */
async function wakeLanes({ database, logger }: Engine, runners: readonly Runner[], retryOptions: RetryOptions) {
  const own = runners.flatMap((runner) => runner.topology.pipelines.map((pipeline) => ({ runner, pipeline })));
  const find = () =>
    findWork(
      database,
      own.map(({ pipeline }) => pipeline),
    );
  const wakings = new Set<Promise<unknown>>();
  await repeat('look for woken events and timers', retryOptions, async () => {
    let [found, more] = [await find(), false];
    if (found.arrivals && wakings.size < MOST_WAKINGS) {
      // It waits for tries that are under way, so one that is slow goes on beside the next.
      const waking: Promise<unknown> = database
        .transaction(wakeForArrivals)
        .then(
          (isMore) => (more = isMore),
          (err: unknown) => logger.error({ err }, 'cannot wake waiting events'),
        )
        .finally(() => wakings.delete(waking));
      wakings.add(waking);
      await atMost(WAKE_POLL_MS, waking);
      found = await find();
    }
    for (const kind of ['waiting', 'timers'] as const)
      for (const index of found[kind]) own[index]!.runner.wake(own[index]!.pipeline, kind);
    return more ? 0 : WAKE_POLL_MS;
  });
  await Promise.all(wakings);
}

function makeCalls(engine: Engine, runner: Runner, retryOptions: RetryOptions): Promise<void>[] {
  return runner.topology.pipelines
    .filter(({ declaration }) => declaration.calls.size > 0)
    .map((pipeline) =>
      new Caller(engine, pipeline).run(retryOptions, {
        mayCall: () => runner.mayCall(pipeline),
        wake: () => runner.wake(pipeline, 'waiting'),
      }),
    );
}

/** Leaves what has stood still for a while in Postgres, for `status` and `explain`. They know of pauses and halts already. */
function tellOfHolds({ database }: Engine, runners: readonly Runner[], retryOptions: RetryOptions): Promise<void> {
  const worker = randomUUID();
  let [before, hasNotes] = [new Set<string>(), false];
  return repeat('note what stands still', retryOptions, async () => {
    const holds = runners.flatMap((runner) => {
      const inCommits = new Set(runner.status().map(({ cause }) => cause));
      return runner
        .holds()
        .filter(({ reason, text }) => ['order', 'outbox', 'outage'].includes(reason) && !inCommits.has(text))
        .map(({ text }) => ({ topology: runner.topology.name, text }));
    });
    const lasting = holds.filter(({ text }) => before.has(text));
    before = new Set(holds.map(({ text }) => text));
    if (hasNotes || lasting.length > 0) await database.transaction((sql) => noteHolds(sql, worker, lasting));
    hasNotes = lasting.length > 0;
    return NOTE_INTERVAL_MS;
  });
}

/** An idle worker adds nothing to the outbox, so it measures only after it has published, or while it is held. */
function holdForOutbox(engine: Engine, runners: readonly Runner[], retryOptions: RetryOptions): Promise<void> {
  const { config, database, logger, processor } = engine;
  const { limit } = config.settings.outbox;
  const topics = [
    ...new Set(config.topologies.flatMap(({ pipelines }) => pipelines.flatMap(({ publishes }) => publishes))),
  ];
  let [batches, measuredAfter] = [0, -1];
  let overfull: readonly string[] = [];
  processor.reports$.subscribe((report) => (batches += fillsOutbox(report) ? 1 : 0));

  return repeat('measure the outbox', retryOptions, async () => {
    if (batches === measuredAfter && overfull.length === 0) return OUTBOX_POLL_MS;
    const [seen, before] = [batches, overfull];
    overfull = await database.atOnce((sql) => overfullTopics(sql, topics, limit));
    measuredAfter = seen;
    if (overfull.length > before.length)
      logger.warn({ topics: overfull, limit }, 'the outbox is over its limit; pausing');
    if (overfull.length === 0 && before.length > 0) logger.info('the outbox is under its limit; resuming');
    for (const runner of runners) runner.scheduler.tell({ overfull });
    return OUTBOX_POLL_MS;
  });
}

function pruneTables({ config, database }: Engine, retryOptions: RetryOptions): Promise<void> {
  const { retention } = config.settings;
  const shortest = Math.min(retention.inbox, retention.deadLetters);
  const reached = new Map<string, Date>();
  let began = performance.now();
  return repeat('prune', retryOptions, async () => {
    if (performance.now() - began >= Math.min(PRUNE_ANEW_MS, shortest)) {
      reached.clear();
      began = performance.now();
    }
    const more = await database.transaction((sql) => prune(sql, retention, reached));
    return more ? PRUNE_STEP_MS : Math.min(PRUNE_REST_MS, shortest);
  });
}

function endFrozenTransactions({ database, logger }: Engine, retryOptions: RetryOptions): Promise<void> {
  return repeat('look for stalled sessions', retryOptions, async () => {
    const sessions = await endStalledSessions(database);
    if (sessions > 0) logger.warn({ sessions }, "ended a frozen worker's database sessions");
    return database.limits.idleTransactionTimeout / 2;
  });
}
