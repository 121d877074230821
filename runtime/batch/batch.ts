import type { Redis } from 'ioredis';
import { UsageError } from '../../core/errors.ts';
import { blameHandler, RaceError } from '../../core/failure.ts';
import { withScans, type Database, type Sql } from '../../core/postgres/database.ts';
import { allOf } from '../../core/postgres/sql-session.ts';
import { TimeSlice } from '../../core/time-slice.ts';
import { byVersion, type Delivery } from '../../operators/delivery.ts';
import { isEmpty, writeBatch, type BatchWrites } from '../../sinks/postgres.ts';
import type { RedisMarks } from '../../state/inbox/redis-marks.ts';
import { isRecovering } from '../../state/positions/recoveries.ts';
import type { MemoryUse } from '../../state/tables/row-memory.ts';
import { findScheduled } from '../../state/timers/timers.ts';
import type { ActivePipeline } from '../../topology/config/config.ts';
import type { Outages } from '../../topology/pipe.ts';
import type { StageTime } from '../../topology/report.ts';
import { Decider } from './decider.ts';
import { confirmNoHistory, emptyHistory, findInRedis, readHistory, type History } from './history.ts';
import { KeyOrder } from './key-order.ts';
import { NewestOrder, storedEventsOfKeys } from './newest-order.ts';
import type { Assumptions, Optimism } from './optimism.ts';
import { prepare } from './prepare.ts';
import { confirmInbox, noteOverview, summaryOf, type Committed, type Summary } from './summary.ts';
import { TimerBook } from './timer-book.ts';

export interface Stores {
  readonly database: Database;
  readonly redis: Redis | undefined;
  readonly marks: RedisMarks | undefined;
  /** By topic, where a source knows. */
  readonly partitionCounts?: ReadonlyMap<string, () => Promise<number>>;
}

export interface BatchOptions {
  /** Leaves the stored events of the deliveries' keys out, to find which of them is at fault. */
  readonly alone?: boolean;
  /** A batch of these deliveries has lost a race. */
  readonly isRetry?: boolean;
  readonly optimism: Optimism;
  /** Makes the batch optimistic. */
  readonly assumptions?: Assumptions | undefined;
  /** The records' timestamps are the clock, as in `replay`: the batch ends where a timer or a woken event has its turn. */
  readonly inTimeOrder?: boolean;
  /** Stores where the partitions stand after the first `count` deliveries, if they come from a consumer group. */
  readonly positions?: { readonly inRedis: boolean; save(count: number, sql?: Sql): Promise<void> } | undefined;
}

interface Decided {
  readonly writes: BatchWrites;
  readonly summary: Summary;
}

const NO_SQL: Sql = { query: () => Promise.reject(new UsageError('A state with redisOnly must not use sql.')) };

/**
 * One transaction for some deliveries of one pipeline. If it fails, it leaves nothing. A careful batch waits for the
 * answers to each step. An optimistic one takes a round trip to load, unless it remembers its rows, one to write and
 * to check what it has assumed, and one to commit.
 */
export class Batch {
  /** The deliveries that met an outage as they were prepared, if the first was among them. */
  outages: Outages | undefined;
  /** The deliveries and the stored events of their keys in version order, if it tried any stored events. */
  involved: readonly Delivery[] = [];
  /** More events wait under a key than are `involved`. */
  hasLongQueue = false;
  readonly #stores: Stores;
  readonly #pipeline: ActivePipeline;
  readonly #options: BatchOptions;
  readonly #stages: StageTime[] = [];
  /** Stored events that are prepared outside the transaction. */
  readonly #stored = new Map<string, Delivery>();
  #needsAllLetters = false;
  #hasSaved = false;
  #lateSave: RaceError | undefined;
  #lapStart = performance.now();

  constructor(stores: Stores, pipeline: ActivePipeline, options: BatchOptions) {
    this.#stores = stores;
    this.#pipeline = pipeline;
    this.#options = options;
  }

  async run(offered: readonly Delivery[]): Promise<Committed> {
    const [{ assumptions }, deliveries] = [this.#options, await this.#prepare(offered)];
    let summary = await (assumptions ? this.#optimistically(deliveries, assumptions) : this.#inRedisAlone(deliveries));
    while (!summary) {
      for (const outage of (await this.#pipeline.declaration.prepare([...this.#stored.values()])).values())
        throw outage;
      summary = await this.#stores.database.transaction((sql) => this.#carefully(sql, deliveries));
    }
    return this.#acknowledge(summary);
  }

  /** Resolves to nothing, with nothing written, if stored events must first be prepared, or more dead letters read. */
  async #carefully(sql: Sql, deliveries: readonly Delivery[]): Promise<Summary | undefined> {
    const recalled = await this.#recall(sql, deliveries);
    if (!recalled) return undefined;
    const decider = await this.#load(sql, recalled.history, [...deliveries, ...recalled.stored]);
    const { writes, summary } = await this.#decide(decider, deliveries, recalled.history);
    if (decider.letters.lacksLetters) return void (this.#needsAllLetters = true);
    await confirmInbox(sql, summary);
    if (decider.state) await this.#asState(sql, () => decider.state!.save());
    return this.#write(sql, writes, summary);
  }

  async #optimistically(deliveries: readonly Delivery[], { overview, trustsMemory }: Assumptions): Promise<Summary> {
    const seen = await findInRedis(this.#stores.marks, overview.epoch, deliveries);
    const open = seen.size === 0 ? deliveries : deliveries.filter(({ inboxId = '' }) => !seen.has(inboxId));
    const history = { ...emptyHistory(), isAssumed: true, seen };
    this.#lap('dedupe');
    return this.#stores.database.transaction(async (sql) => {
      const confirmed = underWay(confirmNoHistory(sql, this.#pipeline, open, overview));
      const memory = this.#options.optimism.memoryIn(overview.epoch, trustsMemory);
      const state = await this.#loadState(this.#untilSaved(sql), open, memory);
      this.#lap('load');
      const decider = Object.assign(new Decider(history, this.#pipeline, deliveries), { state });
      const { writes, summary } = await this.#decide(decider, deliveries, history);
      // The inbox is asked behind the state's checks, so it has the mark of whoever left the rows as they were assumed.
      const sent = underWay(allOf([state?.save(), confirmInbox(sql, summary), noteOverview(confirmed, summary)]));
      this.#hasSaved = true;
      if (!this.#pipeline.declaration.mayWait) for (const delivery of deliveries) delivery.forgetEvent();
      return this.#write(sql, writes, summary, sent);
    });
  }

  /** Does without Postgres, which may be down. Resolves to nothing, with nothing written, if an event needs it after all. */
  async #inRedisAlone(deliveries: readonly Delivery[]): Promise<Summary | undefined> {
    // In any other order, only Postgres knows which keys are held.
    if (!this.#options.positions?.inRedis || this.#pipeline.declaration.order !== 'newest') return undefined;
    const history = emptyHistory();
    const decider = await this.#load(NO_SQL, history, deliveries);
    const { writes, summary } = await this.#decide(decider, deliveries, history);
    if (!isEmpty(writes)) return undefined;
    await decider.state?.save();
    this.#lap('save');
    return summary;
  }

  /** 1. Decodes and enriches, with no lock held. What comes before an outage goes on without the rest. */
  async #prepare(offered: readonly Delivery[]): Promise<readonly Delivery[]> {
    const outages = await prepare(this.#stores.database, this.#pipeline, offered);
    this.#lap('decode');
    const unprepared = offered.findIndex(({ isPrepared }) => !isPrepared);
    if (unprepared !== 0) return unprepared < 0 ? offered : offered.slice(0, unprepared);
    this.outages = outages;
    throw outages.get(offered[0]!)!;
  }

  /** 2. Finds the duplicates, and locks what the deliveries' keys have set aside. */
  async #recall(sql: Sql, deliveries: readonly Delivery[]) {
    const [pipeline, { alone, isRetry = false }] = [this.#pipeline, this.#options];
    const { declaration, wire } = pipeline;
    const history = await readHistory(sql, this.#stores.marks, pipeline, deliveries, {
      withClosedLetters: isRetry,
      withAllLetters: this.#needsAllLetters,
    });
    this.hasLongQueue = history.waiting.edges.size > 0;
    if (declaration.order !== 'newest') return { history, stored: [] };
    // The front of a queue is not tried, so it cannot move.
    if (alone) return { history: { ...history, waiting: { ...history.waiting, edges: new Map() } }, stored: [] };

    const stored = (await storedEventsOfKeys(sql, pipeline, history, deliveries)).map((delivery) => {
      const name = `${delivery.origin.kind} ${delivery.fingerprint}`;
      return this.#stored.get(name) ?? this.#stored.set(name, delivery).get(name)!;
    });
    if (stored.length === 0) return { history, stored };
    if (!declaration.mayWait && !wire.registry) await declaration.prepare(stored);
    if (stored.some(({ isPrepared }) => !isPrepared)) return undefined;
    this.involved = [...stored, ...deliveries].sort(byVersion);
    return { history, stored };
  }

  /** 3. Has the state lock and read its rows. */
  async #load(sql: Sql, history: History, known: readonly Delivery[]): Promise<Decider> {
    const decider = new Decider(history, this.#pipeline, known);
    this.#lap('dedupe');
    decider.state = await this.#loadState(
      sql,
      known.filter((delivery) => decider.needsState(delivery)),
      history.overview && this.#options.optimism.memoryIn(history.overview.epoch, false),
    );
    // Under the state's locks, this sees what another batch of the key has cancelled. `writeTimers` has the last word.
    const timerIds = known.flatMap(({ origin }) => (origin.kind === 'timer' ? origin.id : []));
    decider.timers = new TimerBook(await findScheduled(sql, timerIds));
    this.#lap('load');
    return decider;
  }

  async #loadState(sql: Sql, deliveries: readonly Delivery[], memory?: MemoryUse): Promise<Decider['state']> {
    const events = deliveries.map(({ event }) => event).filter((event) => event !== undefined);
    if (events.length === 0) return undefined;
    const [{ redis, partitionCounts }, { topic, declaration }] = [this.#stores, this.#pipeline];
    const stores = { sql, redis, memory, countPartitions: partitionCounts?.get(topic) };
    return this.#asState(sql, () => declaration.state.load(events, stores));
  }

  /** 4. Decides one event at a time, in memory. */
  async #decide(decider: Decider, deliveries: readonly Delivery[], history: History): Promise<Decided> {
    const order = this.#pipeline.declaration.order === 'newest' ? new NewestOrder(decider) : new KeyOrder(decider);
    const isTurnOfOthers = ({ record, origin }: Delivery) =>
      this.#options.inTimeOrder &&
      (decider.timers.earliest <= record.timestamp ||
        (origin.kind === 'timer' && (decider.hasCreated || decider.waiting.ended.length > 0)));
    const slice = new TimeSlice();
    let count = 0;
    try {
      for (const delivery of deliveries) {
        if (decider.isFull || isTurnOfOthers(delivery)) break;
        if (slice.isOver) await slice.next();
        const rest = decider.timers.isVoid(delivery) ? undefined : order.decide(delivery);
        if (rest) await rest;
        count++;
      }
    } catch (error) {
      // There is no I/O here: a decision of the wrong shape would otherwise pause its partition for ever.
      blameHandler(error);
    }
    if (decider.timers.earliest < Infinity) this.#pipeline.beforeSchedule?.();
    this.#lap('apply');
    const writes = decider.writes();
    return { writes, summary: summaryOf(this.#pipeline, decider, history, writes, count) };
  }

  /** 5. Writes the engine's own tables and the positions, behind the state and what else was `sent`. They commit together. */
  async #write(sql: Sql, writes: BatchWrites, summary: Summary, sent?: Promise<void>): Promise<Summary> {
    const [pipeline, { positions }] = [this.#pipeline, this.#options];
    const withPositions = positions?.inRedis === false;
    await Promise.all([
      sent,
      underWay(writeBatch(sql, pipeline, writes, withPositions)),
      withPositions && positions.save(summary.count, sql),
    ]);
    // The state may have swallowed it.
    if (this.#lateSave) throw this.#lateSave;
    // A batch with positions fails on those if the restore has lost any of its partitions' work.
    const mayBeOutdated = !withPositions && writes.outbox.length > 0;
    if (mayBeOutdated && pipeline.withheldBy !== undefined && (await isRecovering(sql, pipeline.withheldBy)))
      throw new RaceError('A recovery has begun meanwhile');
    this.#lap('save');
    return summary;
  }

  /** 6. Tells Redis, and says what the lanes, the logs and the metrics are to hear. */
  async #acknowledge({ results, inbox, ...summary }: Summary): Promise<Committed> {
    const [{ topology, pipeline }, { positions }] = [this.#pipeline, this.#options];
    if (positions?.inRedis) await positions.save(summary.count);
    this.#lap('commit');
    if (summary.overview) void this.#stores.marks?.mark(summary.overview.epoch, [...inbox.marks, ...inbox.idle]);
    return { ...summary, report: { topology, pipeline, results, stages: this.#stages } };
  }

  /** The outbox draws its ids right behind the state's writes, so a later one could put a key's events out of order. */
  #untilSaved(sql: Sql): Sql {
    return {
      query: (text, values) =>
        this.#hasSaved
          ? underWay(Promise.reject((this.#lateSave = new RaceError('The state has not saved at once'))))
          : sql.query(text, values),
    };
  }

  #asState<Result>(sql: Sql, work: () => Promise<Result>): Promise<Result> {
    return this.#pipeline.declaration.state.usesScans ? withScans(sql, work) : work();
  }

  #lap(stage: StageTime['stage']): void {
    const now = performance.now();
    this.#stages.push({ stage, start: performance.timeOrigin + this.#lapStart, duration: now - this.#lapStart });
    this.#lapStart = now;
  }
}

const ignore = () => {};

/** Keeps its failure from ending the process, should something else throw before it is awaited. */
function underWay<Result>(work: Promise<Result>): Promise<Result> {
  work.catch(ignore);
  return work;
}
