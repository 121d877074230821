import { RaceError } from '../../core/failure.ts';
import type { Sql } from '../../core/postgres/database.ts';
import { isTimerRecord } from '../../core/record.ts';
import type { Delivery } from '../../operators/delivery.ts';
import { findInInbox } from '../../state/inbox/inbox.ts';
import type { RedisMarks } from '../../state/inbox/redis-marks.ts';
import { findLetters, type KnownLetter } from '../../state/letters/dead-letters.ts';
import { isWaitingUnder, readOverview, type Overview } from '../../state/overview.ts';
import { holdRecovery } from '../../state/positions/recoveries.ts';
import { lockWaiting, NO_QUEUES, respellKeys, type LockedQueues } from '../../state/waiting/waiting.ts';
import { storable } from '../../state/stored-record.ts';
import type { ActivePipeline } from '../../topology/config/config.ts';

/** A batch reads this much of a key's queue, and one more for each of its events that it has claimed. */
export const QUEUE_FRONT = 50;
/** Of a key's open dead letters, a batch reads about this many until it turns out to need them all. */
const LETTERS_PER_KEY = 50;

/** What the engine remembers that bears on a batch. */
export interface History {
  /** Absent if Postgres was not asked. */
  readonly overview?: Overview;
  /** The inbox was not asked, so an event that is not `seen` may be a duplicate all the same. */
  readonly isAssumed: boolean;
  /** Inbox ids of events that were handled before. */
  readonly seen: Set<string>;
  /** How many of them Redis did not know. */
  readonly foundInInbox: number;
  readonly waiting: LockedQueues;
  /** By id. */
  readonly letters: ReadonlyMap<string, KnownLetter>;
  /** The keys that may have more open letters. */
  readonly keysWithMoreLetters: ReadonlySet<string | null>;
  /** The topology is recovering from a restore, and is to publish nothing meanwhile. */
  readonly withholdsEvents: boolean;
}

export function emptyHistory(): History {
  return {
    isAssumed: false,
    seen: new Set(),
    foundInInbox: 0,
    waiting: NO_QUEUES,
    letters: new Map(),
    keysWithMoreLetters: new Set(),
    withholdsEvents: false,
  };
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
  { withClosedLetters, withAllLetters }: { withClosedLetters: boolean; withAllLetters: boolean },
): Promise<History> {
  const { overview, withholdsEvents } = await lookAround(sql, pipeline);
  const { epoch, hasWaiting } = overview;
  const isFresh = ({ origin }: Delivery) => origin.kind === 'topic' || origin.kind === 'timer';
  const seen = await findInRedis(marks, epoch, deliveries.filter(isFresh));
  const open = deliveries.filter((each) => !seen.has(each.inboxId ?? '') || !isFresh(each));
  const history = { ...emptyHistory(), overview, seen, withholdsEvents };
  if (open.length === 0) return history;

  const byVersion = pipeline.declaration.order === 'newest';
  if (hasWaiting) await respellKeys(sql, pipeline, spellingsIn(open.filter(isFresh)));
  const waiting = hasWaiting
    ? await lockWaiting(sql, pipeline, { lengths: queueLengths(open), ids: idsOf(open), byVersion })
    : NO_QUEUES;
  // Only under `order: 'newest'` does a batch try events that it was not given.
  const waitingIds = byVersion ? waiting.events.map(({ id }) => id) : [];
  const found = await findInInbox(sql, [...inboxIds(open), ...waitingIds]);
  for (const id of found) seen.add(id);
  history.foundInInbox = found.length;
  if (!withClosedLetters && !mayHaveLetters(overview, open)) return history;

  const letters = await lettersOf(sql, pipeline, open, waitingIds, withAllLetters ? undefined : LETTERS_PER_KEY);
  const byKey = Map.groupBy(withAllLetters ? [] : letters, ({ key }) => key);
  const keysWithMoreLetters = new Set(
    [...byKey].filter(([, own]) => own.length >= LETTERS_PER_KEY).map(([key]) => key),
  );
  return { ...history, waiting, letters: new Map(letters.map((letter) => [letter.id, letter])), keysWithMoreLetters };
}

/**
 * Fails as a lost race unless all is as `expected`, and the deliveries' keys have nothing set aside. It makes all its
 * statements before it first waits, and resolves to the overview as it is now.
 */
export async function confirmNoHistory(
  sql: Sql,
  pipeline: ActivePipeline,
  open: readonly Delivery[],
  expected: Overview,
): Promise<Overview> {
  const asksForLetters = mayHaveLetters(expected, open);
  const [{ overview, withholdsEvents }, hasWaiting, letters] = await Promise.all([
    lookAround(sql, pipeline),
    expected.hasWaiting && isWaitingUnder(sql, pipeline, [...queueLengths(open).keys(), ...spellingsIn(open).keys()]),
    asksForLetters ? lettersOf(sql, pipeline, open, [], 1) : [],
  ]);
  const mayWait = expected.hasWaiting ? hasWaiting : overview.hasWaiting;
  const mayHaveFailed = asksForLetters ? letters.length > 0 : mayHaveLetters(overview, open);
  if (overview.epoch !== expected.epoch || mayWait || mayHaveFailed || withholdsEvents)
    throw new RaceError('Not all is as the last batch found it');
  return overview;
}

/** The inbox ids of those deliveries that Redis knows to be handled. */
export async function findInRedis(marks: RedisMarks | undefined, epoch: string, deliveries: readonly Delivery[]) {
  if (!marks) return new Set<string>();
  const unasked = deliveries.filter(({ inboxId, inRedis }) => inboxId !== undefined && inRedis?.epoch !== epoch);
  const hits = new Set(await marks.find(epoch, inboxIds(unasked)));
  const [hit, miss] = [true, false].map((isMarked) => ({ epoch, isMarked }));
  for (const delivery of unasked) delivery.inRedis = hits.has(delivery.inboxId!) ? hit : miss;
  return new Set(inboxIds(deliveries.filter(({ inRedis }) => inRedis?.isMarked)));
}

async function lookAround(sql: Sql, pipeline: ActivePipeline) {
  const [overview, withholdsEvents] = await Promise.all([
    readOverview(sql, pipeline),
    pipeline.withheldBy !== undefined && holdRecovery(sql, pipeline.withheldBy),
  ]);
  return { overview, withholdsEvents };
}

function lettersOf(
  sql: Sql,
  pipeline: ActivePipeline,
  deliveries: readonly Delivery[],
  moreIds: readonly string[],
  perKey: number | undefined,
): Promise<KnownLetter[]> {
  return findLetters(sql, pipeline, {
    ids: [...idsOf(deliveries), ...moreIds],
    offsets: deliveries.flatMap(({ record }) => (isTimerRecord(record) ? [] : record.offset)),
    keys: [...new Set(deliveries.flatMap(({ key }) => key ?? []))],
    perKey,
  });
}

/** A queue is read further for each of its events in the batch, so that a long one drains a batch at a time. */
function queueLengths(deliveries: readonly Delivery[]): Map<string, number> {
  const lengths = new Map<string, number>();
  for (const { queue, origin } of deliveries)
    lengths.set(queue, (lengths.get(queue) ?? QUEUE_FRONT) + ('key' in origin ? 1 : 0));
  return lengths;
}

function spellingsIn(deliveries: readonly Delivery[]): Map<string, string> {
  const odd = deliveries.filter(({ event, key }) => event?.key && key !== null && storable(event.key) !== key);
  return new Map(odd.map(({ event, key }) => [storable(event!.key!), key!]));
}

function mayHaveLetters({ hasWaiting, onlyDiscarded }: Overview, deliveries: readonly Delivery[]): boolean {
  // An event that was waiting a moment ago may be a dead letter by now.
  if (hasWaiting || !onlyDiscarded) return true;
  if (onlyDiscarded.length === 0) return false;
  const known = new Set(onlyDiscarded);
  return deliveries.some(
    ({ inboxId = '', record }) => known.has(inboxId) || known.has(String(record.offset)) || isTimerRecord(record),
  );
}

function idsOf(deliveries: readonly Delivery[]): string[] {
  return deliveries.flatMap(({ id, origin }) => (origin.kind === 'letter' ? [id, origin.id] : id));
}

function inboxIds(deliveries: readonly Delivery[]): string[] {
  return deliveries.map(({ inboxId }) => inboxId).filter((id) => id !== undefined);
}
