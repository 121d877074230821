import type { Sql } from '../../core/database.ts';
import { findLetters, readLetterRecords, type KnownLetter } from '../../state/dead-letters.ts';
import { findInInbox } from '../../state/inbox.ts';
import { readOverview } from '../../state/overview.ts';
import type { RedisMarks } from '../../state/redis-marks.ts';
import { lockWaiting, type WaitingEvent } from '../../state/waiting.ts';
import type { ActivePipeline } from '../config/config.ts';
import type { Entry } from './entry.ts';
import type { Item } from './item.ts';

/** What the engine remembers that bears on a batch. */
export interface Memory {
  readonly epoch: string;
  /** Inbox ids of events that were handled before. */
  readonly seen: Set<string>;
  /** Locked, oldest first. */
  readonly waiting: readonly WaitingEvent[];
  readonly letters: readonly KnownLetter[];
}

/** A stored event of one of the batch's keys, which may have to be tried with it. */
export interface Companion {
  readonly item: Item;
  readonly version: bigint | null;
}

/** The order matters: once the waiting rows are locked, whatever their last holder wrote is in view. */
export async function recall(
  sql: Sql,
  marks: RedisMarks | undefined,
  pipeline: ActivePipeline,
  entries: readonly Entry[],
): Promise<Memory> {
  const { epoch, hasWaiting, hasDeadLetters } = await readOverview(sql, pipeline);
  const fresh = entries.filter(({ item }) => !item.waiting && !item.resubmitted);
  const seen = new Set(await marks?.find(epoch, inboxIds(fresh)));
  const open = entries.filter(({ inboxId, item }) => !inboxId || !seen.has(inboxId) || item.waiting);
  if (open.length === 0) return { epoch, seen, waiting: [], letters: [] };

  const keys = hasWaiting || hasDeadLetters ? [...new Set(open.map(({ key }) => key))] : [];
  const waiting = hasWaiting ? await lockWaiting(sql, pipeline, keys) : [];
  const waitingIds = waiting.map(({ id }) => id);
  for (const id of await findInInbox(sql, [...inboxIds(open), ...waitingIds])) seen.add(id);
  // An event that was waiting a moment ago may be a dead letter by now.
  if (!hasDeadLetters && !hasWaiting) return { epoch, seen, waiting, letters: [] };

  const letters = await findLetters(sql, pipeline, {
    ids: [...open.map(({ id }) => id), ...waitingIds],
    offsets: [...open, ...waiting].map(({ record }) => record.offset),
    keys,
  });
  return { epoch, seen, waiting, letters };
}

/** The waiting events of the entries' keys, and the open dead letters that an aggregate's creation would bring back. */
export async function findCompanions(sql: Sql, memory: Memory, entries: readonly Entry[]): Promise<Companion[]> {
  if (memory.waiting.length === 0 && memory.letters.length === 0) return [];
  const present = new Set(entries.flatMap(({ item }) => item.waiting?.id ?? []));
  const waiting = memory.waiting.filter(({ id }) => !present.has(id));

  const waitingIds = new Set(memory.waiting.map(({ id }) => id));
  const byKey = Map.groupBy([...entries, ...waiting], ({ key }) => key);
  const letters = memory.letters.filter(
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
    ...waiting.map((row) => ({ item: { record: row.record, waiting: row }, version: row.version })),
    ...letters.flatMap(({ id, version }) => {
      const record = records.get(id);
      return record ? [{ item: { record, resubmitted: true }, version }] : [];
    }),
  ];
}

export function isAbove(version: bigint | null, other: bigint | null): boolean {
  return version !== null && other !== null && version > other;
}

function inboxIds(entries: readonly Entry[]): string[] {
  return entries.map(({ inboxId }) => inboxId).filter((id) => id !== undefined);
}
