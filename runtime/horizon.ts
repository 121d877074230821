/**
 * Keeps time across topics. It never trusts a timestamp to say what is unread. It notes where the topics end, and waits
 * until the stored positions have passed those ends, on whichever workers. Every record that Kafka had at the note is
 * then handled, and steady traffic delays that only by the lag.
 */
import { pause } from '../core/backoff.ts';
import { describeError } from '../core/describe-error.ts';
import { partitionKey, type Position, type TopicPartition } from '../core/position.ts';
import type { Database } from '../core/postgres/database.ts';
import { retryUntilDone, type RetryOptions } from '../core/repeat.ts';
import { outboxSpans } from '../state/outbox/outbox.ts';
import type { PositionStore, Snapshot } from '../state/positions/position-store.ts';
import { postgresPositions } from '../state/positions/postgres-positions.ts';
import { firstTimerTime, readClock, readDue, type DueTimer } from '../state/timers/timers.ts';
import { readFeeders } from '../state/topologies.ts';
import { oldestWoken } from '../state/waiting/waking.ts';
import type { ActivePipeline } from '../topology/config/config.ts';
import type { Partitions } from './lanes/partitions.ts';
import type { TimerClock } from './lanes/stored.ts';
import type { PositionKeeper } from './positions/keeper.ts';

const FIRST_POLL_MS = 5;
const LAST_POLL_MS = 200;
/** A steady stream of timers fires in batches this far apart, at least. */
const ROUND_MS = 100;

export interface Surroundings {
  readonly database: Database;
  readonly keeper: PositionKeeper;
  readonly partitions: Partitions;
  readonly retryOptions: RetryOptions;
  /** Called when a lane that waited may go on. */
  wake(this: void): void;
}

/** Lets a pipeline's records pass once the topics that it comes `after` are read as far as they reached at the fetch. */
export function followTopics(pipeline: ActivePipeline, around: Surroundings): void {
  const { keeper, partitions, retryOptions } = around;
  const uncleared = () => partitions.list(pipeline).filter(({ knownEnd, clearedUntil }) => knownEnd > clearedUntil);
  let isFollowing = false;
  async function follow(): Promise<void> {
    for (isFollowing = true; uncleared().length > 0 && !retryOptions.signal.aborted;) {
      const ends = new Map(uncleared().map((partition) => [partition, partition.knownEnd]));
      await retryUntilDone('look at the topics that go first', retryOptions, async () => {
        await untilRead(pipeline.after, keeper.partitions.store, around);
        for (const [partition, end] of ends) partition.clearedUntil = end;
      });
      around.wake();
    }
    isFollowing = false;
  }
  partitions.pushed$.subscribe((pushed) => void (pushed.pipeline === pipeline && !isFollowing && follow()));
}

/**
 * Says which of a pipeline's timers this worker may fire. Keys are dealt out by hash over the topic's partitions, so
 * a key's timers keep their order with nothing to claim. If two workers try one during a rebalance, its row decides.
 */
export class Horizon implements TimerClock {
  awaits: string | undefined;
  readonly #pipeline: ActivePipeline;
  readonly #around: Surroundings;
  readonly #topics: readonly string[];
  readonly #pipelines: readonly string[];
  /** When the last round began, and up to which time it found nothing on the way. A timer that is newer needs a new round. */
  #last = { began: -Infinity, time: -Infinity };
  #nextRoundAt = 0;

  constructor(pipeline: ActivePipeline, around: Surroundings) {
    this.#pipeline = pipeline;
    this.#around = around;
    this.#pipelines = around.keeper.topology.pipelines.map((each) => each.pipeline);
    this.#topics = around.keeper.topology.pipelines.map(({ topic }) => topic);
  }

  async due(limit: number): Promise<readonly DueTimer[]> {
    const [pipeline, { database, keeper, partitions }] = [this.#pipeline, this.#around];
    const held = partitions.list(pipeline).map(({ feed }) => feed.partition);
    const all = held.length > 0 ? await keeper.source.partitions() : [];
    const share = { held, count: all.filter(({ topic }) => topic === pipeline.topic).length };
    if (share.count === 0) return [];
    const { first, due } = await database.transaction(async (sql) => {
      const [first] = await readDue(sql, pipeline, { until: await readClock(sql), limit: 1, share });
      if (!first || first.record.timestamp > this.#last.time) return { first, due: [] };
      const until = Math.min(this.#last.time, await oldestWoken(sql, pipeline.topology, this.#pipelines));
      return { first, due: await readDue(sql, pipeline, { until, limit, share, scheduledBy: this.#last.began }) };
    });
    const last = due.at(-1)?.record.timestamp;
    // Records with old timestamps may have arrived since the note.
    const older = last === undefined ? [] : await keeper.source.positions(all, new Date(last));
    if (last !== undefined && hasReached(await keeper.partitions.store.read(), older)) return due;
    if (first) void this.#advance(first.record.timestamp);
    return [];
  }

  /** Moves the horizon on, and says meanwhile what it waits for. */
  async #advance(wanted: number): Promise<void> {
    const { retryOptions, wake } = this.#around;
    const rest = this.#nextRoundAt - performance.now();
    this.awaits = 'a look at the topics';
    if (rest > 0) await pause(rest, retryOptions.signal);
    this.#nextRoundAt = performance.now() + ROUND_MS;
    await retryUntilDone('look at what goes before the timers', retryOptions, () =>
      this.#round(wanted).catch((error: unknown) => {
        this.awaits = `an answer: ${describeError(error)}`;
        throw error;
      }),
    );
    this.awaits = undefined;
    wake();
  }

  /** Follows what is on its way now through the topologies that feed this one, and then through its own topics. */
  async #round(wanted: number): Promise<void> {
    const around = this.#around;
    const { database, keeper, retryOptions } = around;
    const say = (what: string) => (this.awaits = what);
    const began = await readClock(database);
    let time = began;
    let limitedBy: string | undefined;
    const limitTo = (older: number, what: string) => {
      if (older < wanted) limitedBy ??= what;
      time = Math.min(time, older);
    };
    for (const { topology, group, pipelines, reads } of await readFeeders(database, this.#topics)) {
      const isOwn = topology === this.#pipeline.topology;
      const cure = isOwn ? '' : ` (if it is gone for good, run \`retire ${topology}\`)`;
      await untilSent(reads, around, say);
      await untilRead(reads, postgresPositions(database, topology, group), around, async (topic) => {
        say(`${topology} to read ${topic}${cure}`);
        return (await readFeeders(database, this.#topics)).some((each) => each.topology === topology);
      });
      limitTo(
        await database.transaction((sql) => oldestWoken(sql, topology, pipelines)),
        `older woken events of ${topology}${cure}`,
      );
      if (!isOwn)
        limitTo(
          await database.transaction((sql) => firstTimerTime(sql, topology, pipelines)),
          `older timers of ${topology}${cure}`,
        );
    }
    await untilSent(this.#topics, around, say);
    await untilRead(this.#topics, keeper.partitions.store, around, (topic) => {
      say(`older records of ${topic}`);
      return true;
    });
    this.#last = { began, time };
    limitTo(
      await database.transaction((sql) => oldestWoken(sql, this.#pipeline.topology, this.#pipelines)),
      'older events that are woken',
    );
    if (limitedBy === undefined) return;
    say(limitedBy);
    await pause(LAST_POLL_MS, retryOptions.signal);
  }
}

/** Resolves when the outbox has sent what it holds now for these topics. */
async function untilSent(topics: readonly string[], around: Surroundings, say: (what: string) => void): Promise<void> {
  const read = () => around.database.atOnce((sql) => outboxSpans(sql, topics));
  const last = new Map((await read()).map(({ topic, last }) => [topic, last]));
  if (last.size === 0) return;
  await poll(around, async () => {
    const unsent = (await read()).find(({ topic, first }) => first <= (last.get(topic) ?? -1n));
    if (unsent) say(`the outbox to send to ${unsent.topic}`);
    return !unsent;
  });
}

/** Resolves when the store's positions have passed where these topics end now. It asks about a topic that is behind. */
async function untilRead(
  topics: readonly string[],
  store: PositionStore,
  around: Surroundings,
  isStillWanted?: (topic: string) => boolean | Promise<boolean>,
): Promise<void> {
  const { source } = around.keeper;
  let noted: Map<string, Position> | undefined;
  await poll(around, async () => {
    const ends = await source.positions(await source.partitions(topics), 'end');
    noted ??= new Map(ends.map((end) => [partitionKey(end), end]));
    // A topic may have been made again since, or have lost records.
    const goals = ends.map((end) => {
      const note = noted!.get(partitionKey(end));
      return note && note.topicId === end.topicId ? { ...end, offset: Math.min(note.offset, end.offset) } : end;
    });
    const snapshot = await store.read();
    const isWithheld = store !== around.keeper.partitions.store && snapshot.recovery !== undefined;
    const behind = goals.find((goal) => isWithheld || !hasReached(snapshot, [goal]));
    return !behind || (await isStillWanted?.(behind.topic)) === false;
  });
}

async function poll({ retryOptions: { signal } }: Surroundings, isMet: () => Promise<boolean>): Promise<void> {
  for (let rest = FIRST_POLL_MS; !(await isMet()); rest = Math.min(LAST_POLL_MS, rest * 2)) {
    await pause(rest, signal);
    if (signal.aborted) throw new Error('The worker is stopping');
  }
}

function hasReached({ positions }: Snapshot, offsets: readonly (TopicPartition & Position)[]): boolean {
  return offsets.every((wanted) => {
    const stored = positions.get(partitionKey(wanted));
    const isSameTopic = (stored?.topicId ?? wanted.topicId) === (wanted.topicId ?? stored?.topicId);
    return (stored && isSameTopic ? stored.offset : 0) >= wanted.offset;
  });
}
