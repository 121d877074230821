import type { Sql } from '../../core/postgres/database.ts';
import { Delivery } from '../../operators/delivery.ts';
import type { BatchWrites } from '../../sinks/postgres.ts';
import { findInInbox } from '../../state/inbox/inbox.ts';
import type { Overview } from '../../state/overview.ts';
import type { ActivePipeline } from '../../topology/config/config.ts';
import type { BatchReport, EventResult } from '../../topology/report.ts';
import type { Decider } from './decider.ts';
import type { History } from './history.ts';
import type { MarkBook } from './mark-book.ts';

export interface Committed {
  /** How many of the deliveries it has handled, from the first on. */
  readonly count: number;
  /** It ended early, because it had so much to write. */
  readonly wasFull: boolean;
  readonly report: BatchReport;
  /** Events that began to wait, and must be tried once more now that others can see them. */
  readonly recheck: readonly Delivery[];
  /** Whether an event created its aggregate. */
  readonly created: boolean;
  /** Whether a stored event stopped waiting. */
  readonly freed: boolean;
  readonly overview: Overview | undefined;
  /** How many duplicates only Postgres knew of. */
  readonly foundInInbox: number;
}

/** All that a batch keeps while it waits for its writes. Its rows, events and decisions are garbage by then. */
export interface Summary extends Omit<Committed, 'report' | 'overview' | 'foundInInbox'> {
  readonly results: EventResult[];
  readonly inbox: MarkBook;
  overview: Overview | undefined;
  foundInInbox: number;
}

export function summaryOf(
  pipeline: ActivePipeline,
  decider: Decider,
  history: History,
  writes: BatchWrites,
  count: number,
): Summary {
  return {
    count,
    wasFull: decider.isFull,
    results: decider.results,
    inbox: decider.inbox,
    recheck: decider.waiting.rechecks.map(
      ({ id, key, delivery }) => new Delivery(pipeline, delivery!.record, { kind: 'waiting', id, key }),
    ),
    created: decider.hasCreated,
    freed: writes.waiting.removed.length > 0,
    overview: history.overview,
    foundInInbox: history.foundInInbox,
  };
}

export async function noteOverview(found: Promise<Overview>, summary: Summary): Promise<void> {
  summary.overview = await found;
}

/** Looks up the events whose marks cannot show that they are duplicates. Call it before any is marked. */
export async function confirmInbox(sql: Sql, summary: Summary): Promise<void> {
  const found = await findInInbox(sql, summary.inbox.unconfirmed);
  summary.inbox.confirm(found, summary.results);
  summary.foundInInbox += found.length;
}
