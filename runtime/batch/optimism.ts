import { Doubt } from '../../core/doubt.ts';
import type { Overview } from '../../state/overview.ts';
import { RowMemory, type MemoryUse } from '../../state/tables/row-memory.ts';
import { tableStates } from '../../state/tables/table.ts';
import type { ActivePipeline } from '../../topology/config/config.ts';

/** An optimistic batch loads the rows of its duplicates too, which does not pay beyond this share. */
const MOST_DUPLICATES = 0.25;

/** What an optimistic batch takes for true until it writes. */
export interface Assumptions {
  /** Still holds. None of its keys has anything set aside, and Redis knows each duplicate that would change something. */
  readonly overview: Overview;
  /** The rows are as the pipeline last wrote them. */
  readonly trustsMemory: boolean;
}

/** What a pipeline's next batch may assume, by how the last ones went. */
export class Optimism {
  readonly #isPossible: boolean;
  readonly #memoryBytes: number;
  readonly #ofHistory = new Doubt();
  readonly #ofRows = new Doubt();
  /** Absent after a batch that had many duplicates. */
  #overview: Overview | undefined;
  #memory: { readonly epoch: string; readonly rows: RowMemory } | undefined;

  constructor({ declaration: { state }, maxRememberedBytes }: ActivePipeline) {
    this.#isPossible = (tableStates.has(state) || state.optimistic === true) && !state.usesScans && !state.needsRedis;
    this.#memoryBytes = maxRememberedBytes;
  }

  /** Nothing if the batch is to be careful. */
  next(): Assumptions | undefined {
    if (!this.#isPossible || !this.#overview || !this.#ofHistory.allows()) return undefined;
    return { overview: this.#overview, trustsMemory: this.#memoryBytes > 0 && this.#ofRows.allows() };
  }

  /** After a restore or a failover, a row's `ctid` and `xmin` may come to name another. So each epoch has its own memory. */
  memoryIn(epoch: string, trust: boolean): MemoryUse | undefined {
    if (this.#memoryBytes === 0) return undefined;
    if (this.#memory?.epoch !== epoch) this.#memory = { epoch, rows: new RowMemory(this.#memoryBytes) };
    return { rows: this.#memory.rows, trust };
  }

  /** `duplicates` is the share of the batch that only Postgres knew to be handled. */
  committed(overview: Overview | undefined, duplicates: number): void {
    this.#overview = duplicates > MOST_DUPLICATES ? undefined : overview;
  }

  /** A server that has crashed keeps its epoch, and hands out the `ctid` and `xmin` of the writes that it lost again. */
  forgetRows(): void {
    this.#memory?.rows.clear();
  }

  /** The boldest assumption takes the blame. */
  failed({ trustsMemory }: Assumptions): void {
    if (trustsMemory) this.#memory?.rows.knowsAll.failed();
    (trustsMemory ? this.#ofRows : this.#ofHistory).failed();
  }
}
