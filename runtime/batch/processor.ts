import { Subject, type Observable } from 'rxjs';
import { isUsageError } from '../../core/errors.ts';
import { classifyFailure, isHandlerError, isLockTimeout, isOutageError, isPostgresError } from '../../core/failure.ts';
import type { Logger } from '../../core/logger.ts';
import type { Delivery } from '../../operators/delivery.ts';
import { FAILING } from '../../state/waiting/waiting.ts';
import type { ActivePipeline } from '../../topology/config/config.ts';
import type { BatchReport } from '../../topology/report.ts';
import { Batch, type BatchOptions, type Stores } from './batch.ts';
import { Optimism } from './optimism.ts';
import type { Committed } from './summary.ts';

/** How often a batch may fail in each way before it is halved. */
const TRIES_PER_BATCH = { race: 2, clash: 2, data: 1, timeout: 1, outage: 1 };
/** The same before an event is blamed. Refused data is read again too: a row that it refers to may just have gone. */
const TRIES_PER_EVENT = { race: 3, clash: 3, data: 2, timeout: 1, outage: 1 };
/** When so many events in a row meet an outage, it is not their own. */
const MOST_FAILING = 32;

export interface Progress extends Omit<BatchOptions, 'isRetry' | 'optimism' | 'assumptions'> {
  /** The next `count` deliveries are durably handled. */
  handled?(count: number, committed: Committed): void;
  /** Stops after the first transaction, since a timer that it schedules may go before the rest. */
  readonly plansAhead?: boolean;
  /** Asked between transactions. */
  cancelled?(): boolean;
  /** An event that meets an outage of its own, such as a call that fails, is set aside and holds up only its key. */
  readonly setsAside?: boolean;
}

/** Gets deliveries durably handled, in order. A failure narrows the batch until the event at fault stands alone. */
export class Processor {
  readonly #stores: Stores;
  readonly #logger: Logger;
  readonly #reports = new Subject<BatchReport>();
  /** Of the transactions in flight. It names no batch: V8 keeps what a busy Map has dropped until its next full collection. */
  readonly #startTimes: number[] = [];
  readonly #optimism = new WeakMap<ActivePipeline, Optimism>();

  constructor(stores: Stores, logger: Logger) {
    this.#stores = stores;
    this.#logger = logger;
  }

  /** Every committed transaction. */
  get reports$(): Observable<BatchReport> {
    return this.#reports;
  }

  /** For how many milliseconds the oldest transaction in flight has run. */
  longestAttempt(): number {
    const now = performance.now();
    return now - Math.min(now, ...this.#startTimes);
  }

  /** Rejects on an outage, which no event is blamed for. `progress` has been told how far it got. */
  async process(pipeline: ActivePipeline, deliveries: readonly Delivery[], progress: Progress = {}): Promise<void> {
    /** Where the halves end that are still to do, the next one last. */
    const ends = [deliveries.length];
    let [next, most, failing] = [0, Infinity, 0];
    let failures = new Map<string, number>();
    const optimism = this.#optimismOf(pipeline);
    // Stored events have a history, and so may the events of a batch that has failed.
    let mayAssume = !progress.alone && deliveries.every(({ origin }) => origin.kind === 'topic');
    while (next < deliveries.length && !progress.cancelled?.()) {
      while (next >= ends.at(-1)!) ends.pop();
      const part = deliveries.slice(next, Math.min(ends.at(-1)!, next + most));
      const first = part[0]!;
      const alone = progress.alone || (part.length === 1 && first.verdict !== undefined && !first.event);
      const isRetry = failures.has('race') || failures.has('clash');
      const assumptions = mayAssume ? optimism.next() : undefined;
      const batch = new Batch(this.#stores, pipeline, { ...progress, alone, isRetry, optimism, assumptions });
      const ended = await this.#run(batch, part);
      if ('count' in ended) {
        const { count, wasFull, report, recheck } = ended;
        optimism.committed(ended.overview, ended.foundInInbox / count);
        if (report.results.length > 0) this.#reports.next(report);
        progress.handled?.(count, ended);
        await this.process(pipeline, recheck, {
          setsAside: progress.setsAside,
          cancelled: () => progress.cancelled?.() ?? false,
        });
        if (progress.plansAhead) return;
        if (report.results.some(({ code }) => code !== FAILING)) failing = 0;
        [next, most, failures] = [next + count, wasFull ? 2 * count : 2 * most, new Map<string, number>()];
        continue;
      }

      const { error } = ended;
      mayAssume = false;
      const setAside = (delivery: Delivery, cause: unknown) => {
        if (!progress.setsAside || ++failing > MOST_FAILING) throw cause;
        const reason = delivery.describe(cause);
        delivery.endWith({ waitFor: reason, code: FAILING, reason });
      };
      if (batch.outages) {
        for (const [delivery, cause] of batch.outages) setAside(delivery, cause);
        continue;
      }
      const kind = classifyFailure(error);
      const isSlow = kind === 'timeout' && !isLockTimeout(error);
      if (assumptions) optimism.failed(assumptions);
      if (kind === 'outage' || isSlow) optimism.forgetRows();
      if (kind === 'outage' && !((assumptions || progress.setsAside) && mayBeOfOneEvent(error))) throw error;
      this.#logger.debug(
        { topology: pipeline.topology, topic: pipeline.topic, events: part.length, kind },
        'batch rolled back',
      );
      // Whatever it met may have come from a wrong assumption, so no event is blamed. A slow batch is halved all the same.
      if (assumptions && !(isSlow && part.length > 1)) continue;
      failures.set(kind, (failures.get(kind) ?? 0) + 1);
      if (failures.get(kind)! < (part.length > 1 ? TRIES_PER_BATCH : TRIES_PER_EVENT)[kind]) continue;
      failures = new Map();

      if (part.length > 1) ends.push(next + Math.ceil(part.length / 2));
      else if (kind === 'race' || (first.verdict && !first.event)) throw error;
      else if (kind === 'timeout' || kind === 'outage') setAside(first, error);
      else if (batch.involved.length > 0) next += await this.#processApart(pipeline, first, batch, progress);
      else {
        const code =
          kind === 'clash' ? 'CONCURRENCY_CONFLICT' : isHandlerError(error) ? 'HANDLER_FAILED' : 'DATA_REFUSED';
        first.endWith({ reject: code, reason: first.describe(error) });
      }
    }
  }

  #optimismOf(pipeline: ActivePipeline): Optimism {
    if (!this.#optimism.has(pipeline)) this.#optimism.set(pipeline, new Optimism(pipeline));
    return this.#optimism.get(pipeline)!;
  }

  /** Gives each of one key's events a transaction of its own. Resolves to 1 if `given` is handled, and else to 0. */
  async #processApart(pipeline: ActivePipeline, given: Delivery, batch: Batch, progress: Progress): Promise<number> {
    let [created, freed, count] = [false, false, 0];
    for (const suspect of batch.involved) {
      // The queue has moved, and the events that come up now go first too.
      if (suspect === given && batch.hasLongQueue && freed) break;
      // As in a whole batch, only a creation brings the key's dead letters back.
      if (suspect.origin.kind === 'letter' && suspect !== given && !created) continue;
      const own = suspect === given ? progress : {};
      const handled = (more: number, committed: Committed) => {
        created ||= committed.created;
        freed ||= committed.freed;
        if (suspect === given) count = more;
        own.handled?.(more, committed);
      };
      await this.process(pipeline, [suspect], { ...own, handled, alone: true });
    }
    return count;
  }

  async #run(batch: Batch, deliveries: readonly Delivery[]): Promise<Committed | { error: unknown }> {
    const start = performance.now();
    this.#startTimes.push(start);
    try {
      return await batch.run(deliveries);
    } catch (error) {
      return { error };
    } finally {
      this.#startTimes.splice(this.#startTimes.indexOf(start), 1);
    }
  }
}

/** Not a lost connection, a server that is short of something, or a table that is missing. */
function mayBeOfOneEvent(error: unknown): boolean {
  if (isPostgresError(error)) return !/^(08|25|53|57|58|42P01)/.test(error.code ?? '');
  return isUsageError(error) || isOutageError(error);
}
