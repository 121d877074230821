import type { Sql } from '../../core/database.ts';
import { isTimerRecord } from '../../core/record.ts';
import { Delivery } from '../../operators/delivery.ts';
import { findLetters, readLetterRecords, type KnownLetter } from '../../state/dead-letters.ts';
import { findInInbox } from '../../state/inbox.ts';
import { readOverview } from '../../state/overview.ts';
import { holdRecovery } from '../../state/recoveries.ts';
import type { RedisMarks } from '../../state/redis-marks.ts';
import { lockWaiting, type WaitingEvent } from '../../state/waiting.ts';
import type { ActivePipeline } from '../config/config.ts';

/** What the engine remembers that bears on a batch. */
export interface History {
  readonly epoch: string;
  /** Inbox ids of events that were handled before. */
  readonly seen: Set<string>;
  /** Locked, oldest first. */
  readonly waiting: readonly WaitingEvent[];
  readonly letters: readonly KnownLetter[];
  /** The topology is recovering from a restore, and is to publish nothing meanwhile. */
  readonly withholdsEvents: boolean;
}

export function emptyHistory(): History {
  return { epoch: '', seen: new Set(), waiting: [], letters: [], withholdsEvents: false };
}

/**
 * The order matters: once the waiting rows are locked, whatever their last holder wrote is in view. Closed dead letters
 * seldom matter, so they are read only `withClosedLetters`, after a try that may have stumbled over one.
 */
export async function readHistory(
  sql: Sql,
  marks: RedisMarks | undefined,
  pipeline: ActivePipeline,
  deliveries: readonly Delivery[],
  withClosedLetters: boolean,
): Promise<History> {
  const [{ epoch, hasWaiting, hasDeadLetters }, withholdsEvents] = await Promise.all([
    readOverview(sql, pipeline),
    pipeline.withheldBy !== undefined && holdRecovery(sql, pipeline.withheldBy),
  ]);
  const fresh = deliveries.filter(({ waiting, resubmitted }) => !waiting && !resubmitted);
  const seen = new Set(await marks?.find(epoch, inboxIds(fresh)));
  const open = deliveries.filter(({ inboxId, waiting }) => !inboxId || !seen.has(inboxId) || waiting);
  if (open.length === 0) return { epoch, seen, waiting: [], letters: [], withholdsEvents };

  const keys = hasWaiting || hasDeadLetters ? [...new Set(open.map(({ key }) => key))] : [];
  const waiting = hasWaiting ? await lockWaiting(sql, pipeline, keys) : [];
  const waitingIds = waiting.map(({ id }) => id);
  const formerIds = open.map(({ formerInboxId }) => formerInboxId).filter((id) => id !== undefined);
  for (const id of await findInInbox(sql, [...inboxIds(open), ...formerIds, ...waitingIds])) seen.add(id);
  // An event that was waiting a moment ago may be a dead letter by now.
  if (!hasDeadLetters && !hasWaiting && !withClosedLetters)
    return { epoch, seen, waiting, letters: [], withholdsEvents };

  const letters = await findLetters(sql, pipeline, {
    ids: [...open.map(({ id }) => id), ...waitingIds],
    offsets: [...open, ...waiting].flatMap(({ record }) => (isTimerRecord(record) ? [] : record.offset)),
    keys,
  });
  return { epoch, seen, waiting, letters, withholdsEvents };
}

/** The waiting events of the deliveries' keys, and the open dead letters that an aggregate's creation would bring back. */
export async function storedEventsOfKeys(
  sql: Sql,
  pipeline: ActivePipeline,
  history: History,
  deliveries: readonly Delivery[],
): Promise<Delivery[]> {
  if (history.waiting.length === 0 && history.letters.length === 0) return [];
  const present = new Set(deliveries.flatMap(({ waiting }) => waiting?.id ?? []));
  const waiting = history.waiting.filter(({ id }) => !present.has(id));

  const waitingIds = new Set(history.waiting.map(({ id }) => id));
  const byKey = Map.groupBy([...deliveries, ...waiting], ({ key }) => key);
  const letters = history.letters.filter(
    ({ id, status, key, version }) =>
      status === 'open' &&
      !waitingIds.has(id) &&
      byKey.get(key ?? '')?.some((other) => isAbove(version, other.version)),
  );
  const records = await readLetterRecords(
    sql,
    letters.map(({ id }) => id),
  );
  return [
    ...waiting.map((row) => new Delivery(pipeline, row.record, { waiting: row })),
    ...letters
      .flatMap(({ id }) => records.get(id) ?? [])
      .map((record) => new Delivery(pipeline, record, { resubmitted: true })),
  ];
}

export function isAbove(version: bigint | null, other: bigint | null): boolean {
  return version !== null && other !== null && version > other;
}

function inboxIds(deliveries: readonly Delivery[]): string[] {
  return deliveries.map(({ inboxId }) => inboxId).filter((id) => id !== undefined);
}
