import { Subject, type Observable } from 'rxjs';
import { classifyFailure, HandlerError } from '../../core/failure.ts';
import type { Logger } from '../../core/logger.ts';
import { rejectionFor } from '../../operators/delivery.ts';
import type { ActivePipeline } from '../config/config.ts';
import type { BatchReport } from '../report.ts';
import { Attempt, type Stores } from './attempt.ts';
import type { Item } from './item.ts';

/** A batch that loses a race is read again once before it is halved; a single event, twice before it is blamed. */
const RACES_PER_BATCH = 2;
const RACES_PER_EVENT = 3;

export interface Progress {
  /** The next `count` items are durably handled. */
  handled?(count: number): void;
  /** Asked between transactions. */
  cancelled?(): boolean;
}

/** Gets items durably handled, in order. A failure narrows the batch until the event at fault stands alone. */
export class Processor {
  readonly #stores: Stores;
  readonly #logger: Logger;
  readonly #reports = new Subject<BatchReport>();
  readonly #startTimes = new Map<Attempt, number>();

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
    return now - Math.min(now, ...this.#startTimes.values());
  }

  /** Rejects on an outage, which no event is blamed for. `progress` has been told how far it got. */
  process(pipeline: ActivePipeline, items: readonly Item[], progress: Progress = {}): Promise<void> {
    return this.#settle(pipeline, items, progress, false);
  }

  async #settle(pipeline: ActivePipeline, items: readonly Item[], progress: Progress, alone: boolean): Promise<void> {
    const [first] = items;
    for (let failures = 1; first && !progress.cancelled?.(); failures++) {
      const attempt = new Attempt(pipeline, items, alone);
      const ended = await this.#run(attempt);
      if ('recheck' in ended) {
        progress.handled?.(items.length);
        return this.process(pipeline, ended.recheck);
      }

      const { error } = ended;
      const kind = classifyFailure(error);
      if (kind === 'outage') throw error;
      this.#logger.debug(
        { topology: pipeline.topology, topic: pipeline.topic, events: items.length, kind },
        'batch rolled back',
      );
      if (kind === 'race' && failures < (items.length > 1 ? RACES_PER_BATCH : RACES_PER_EVENT)) continue;
      if (items.length > 1) {
        const middle = Math.ceil(items.length / 2);
        await this.#settle(pipeline, items.slice(0, middle), progress, alone);
        return this.#settle(pipeline, items.slice(middle), progress, alone);
      }
      if (kind === 'timeout' || first.condemned) throw error;

      const involved = attempt.involved();
      const code =
        kind === 'race' ? 'CONCURRENCY_CONFLICT' : error instanceof HandlerError ? 'HANDLER_FAILED' : 'DATA_REFUSED';
      const suspects =
        involved.length > 0 ? involved : [{ ...first, condemned: rejectionFor(code, error, first.record) }];
      for (const suspect of suspects) await this.#settle(pipeline, [suspect], {}, true);
      return progress.handled?.(1);
    }
  }

  async #run(attempt: Attempt): Promise<{ recheck: readonly Item[] } | { error: unknown }> {
    this.#startTimes.set(attempt, performance.now());
    try {
      const { report, recheck } = await attempt.run(this.#stores);
      if (report.results.length > 0) this.#reports.next(report);
      return { recheck };
    } catch (error) {
      return { error };
    } finally {
      this.#startTimes.delete(attempt);
    }
  }
}
