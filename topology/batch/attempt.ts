import type { Redis } from 'ioredis';
import type { Database } from '../../core/database.ts';
import { writeBatch } from '../../sinks/postgres.ts';
import { findInInbox, markInInbox } from '../../state/inbox.ts';
import type { RedisMarks } from '../../state/redis-marks.ts';
import type { ActivePipeline } from '../config/config.ts';
import type { BatchReport, StageTime } from '../report.ts';
import { byVersion } from './entry.ts';
import type { Item } from './item.ts';
import { Judge } from './judge.ts';
import { runBack, runFront } from './pipe-runner.ts';
import { findCompanions, recall, type Companion } from './recall.ts';

export interface Stores {
  readonly database: Database;
  readonly redis: Redis | undefined;
  readonly marks: RedisMarks | undefined;
}

export interface Committed {
  readonly report: BatchReport;
  /** Events that began to wait, and must be tried once more now that others can see them. */
  readonly recheck: readonly Item[];
  /** Whether an event created its aggregate. */
  readonly created: boolean;
}

/** One transaction for some items of one pipeline. If it fails, it has left nothing behind. */
export class Attempt {
  readonly #pipeline: ActivePipeline;
  readonly #items: readonly Item[];
  readonly #alone: boolean;
  readonly #stages: StageTime[] = [];
  #lapStart = performance.now();
  #involved: readonly Companion[] = [];

  /** `alone` leaves the stored events of the items' keys out, to find which of them is at fault. */
  constructor(pipeline: ActivePipeline, items: readonly Item[], alone: boolean) {
    this.#pipeline = pipeline;
    this.#items = items;
    this.#alone = alone;
  }

  /** The items and their companions in version order, if there were any companions. */
  involved(): Item[] {
    return this.#involved.toSorted(byVersion).map(({ item }) => item);
  }

  async run({ database, redis, marks }: Stores): Promise<Committed> {
    const pipeline = this.#pipeline;
    const entries = await runFront(pipeline, this.#items);
    this.#lap('decode');

    const { judge, epoch, written } = await database.transaction(async (sql) => {
      const memory = await recall(sql, marks, pipeline, entries);
      const companions = this.#alone ? [] : await findCompanions(sql, memory, entries);
      if (companions.length > 0) this.#involved = [...companions, ...entries];
      const known = [
        ...entries,
        ...(await runFront(
          pipeline,
          companions.map(({ item }) => item),
        )),
      ];
      const judge = new Judge(memory, pipeline.waitDelays, known);
      this.#lap('dedupe');

      const events = known.filter((entry) => judge.needsState(entry)).flatMap(({ event }) => event ?? []);
      const state = events.length > 0 ? await pipeline.declaration.state.load(events, { sql, redis }) : undefined;
      this.#lap('load');

      runBack(pipeline, (send) => {
        const pipe = { state, send };
        for (const entry of entries) judge.decide(entry, pipe);
      });
      const written = judge.writes();
      this.#lap('apply');

      // Another worker may have applied an event while we waited for its rows, and so made its rule refuse it here.
      // Marking such an event fails as a lost race, and the next attempt finds it a duplicate.
      await markInInbox(sql, await findInInbox(sql, judge.rejected()));
      await state?.save();
      await writeBatch(sql, pipeline, written);
      this.#lap('save');
      return { judge, epoch: memory.epoch, written };
    });
    this.#lap('commit');

    void marks?.mark(epoch, written.marks);
    const report = {
      topology: pipeline.topology,
      pipeline: pipeline.pipeline,
      results: judge.results,
      stages: this.#stages,
    };
    return { report, recheck: judge.toRecheck(), created: written.arrivals.length > 0 };
  }

  #lap(stage: StageTime['stage']): void {
    const now = performance.now();
    this.#stages.push({ stage, start: performance.timeOrigin + this.#lapStart, duration: now - this.#lapStart });
    this.#lapStart = now;
  }
}
