import type { Redis } from 'ioredis';
import type { Sql } from '../core/postgres/database.ts';
import type { StreamEvent } from '../core/event.ts';
import type { MemoryUse } from './tables/row-memory.ts';

/**
 * What a pipeline's rules read (`View`) and write (`Change`). I/O happens once per batch; between `load` and `save`
 * the events are decided one at a time, in memory.
 */
export interface State<View, Change, Event extends StreamEvent = StreamEvent> {
  /** Set it when Redis is the sink: a worker then refuses to start without `REDIS_URL`. */
  readonly needsRedis?: boolean;
  /**
   * Set it too if the state never uses `sql`. A topology of such states keeps its positions in Redis, refills a flushed
   * one, and goes on while Postgres is down. Its writes must be safe to repeat.
   */
  readonly redisOnly?: boolean;
  /** None of its Redis keys has an expiry, so a `volatile-*` policy cannot evict them. */
  readonly neverExpires?: boolean;
  /**
   * Set it if the state touches nothing but `sql`, and `save` makes all its statements before it first waits. A batch
   * may then load and save before it knows which events are duplicates, and roll back if that mattered.
   */
  readonly optimistic?: boolean;
  /** A batch forbids sequential scans, hash joins and merge joins. Set this if `load` or `save` has SQL that needs them. */
  readonly usesScans?: boolean;
  /** The tables that it uses. At start-up, their declarations are checked against the database. */
  readonly tables?: readonly Checkable[];
  /** Those of `tables` that it only reads. */
  readonly lookups?: readonly Checkable[];
  /** The event's key as the state compares it. Timers and waiting events go by this; `event.key` by default. */
  keyOf?(event: Event): string | null;
  /**
   * Locks and reads all that `events` may need. `sql` is the batch's transaction. Unless Postgres blames the data,
   * a rejection of `load` or `save` is an outage: the partition pauses and tries again.
   */
  load(events: readonly Event[], stores: Stores): Promise<LoadedState<View, Change, Event>>;
  /**
   * `doctor` calls this in place of `load`, also where no migration has run. It resolves to a sentence for each thing that
   * would stop or refuse these events, and changes nothing.
   */
  inspect?(events: readonly Event[], stores: Omit<Stores, 'redis'>): Promise<string[]>;
}

interface Stores {
  readonly sql: Sql;
  readonly redis: Redis | undefined;
  /** Asks how many partitions the topic has. Absent where nothing is read from one, as in `testTopology`. */
  readonly countPartitions?: (() => Promise<number>) | undefined;
  /** For the engine's own use, where the state is a `table`. */
  readonly memory?: MemoryUse | undefined;
}

export interface LoadedState<View, Change, Event> {
  /** What `event` sees, with every change kept so far. Rules must not modify it. */
  read(event: Event): View;
  keep(change: Change, event: Event): void;
  /** Writes the changes that were kept. The commit follows. */
  save(): Promise<void>;
}

export interface Checkable {
  readonly name?: string;
  /** Throws a `UsageError` if the declaration cannot work on this database. Resolves to what is merely doubtful. */
  check(sql: Sql): Promise<string[]>;
}
