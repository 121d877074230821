import type { Sql } from '../core/postgres/database.ts';
import { RaceError } from '../core/failure.ts';
import { addCalls, type NewCall } from '../state/calls/calls.ts';
import {
  areUnchanged,
  closeLetters,
  markPassed,
  openLetters,
  type Failure,
  type KeyChange,
  type KnownLetter,
  type LetterStatus,
} from '../state/letters/dead-letters.ts';
import { markInInbox, markSkipped } from '../state/inbox/inbox.ts';
import { deadLetterBundle, type Bundle } from '../state/outbox/outbox-bundles.ts';
import { appendToOutbox } from '../state/outbox/outbox.ts';
import { fromRecordRow, type PipelineId } from '../state/stored-record.ts';
import { writeTimers, type TimerChanges } from '../state/timers/timers.ts';
import {
  addWaiting,
  dequeue,
  supersedeWaiting,
  type Superseding,
  removeWaiting,
  rescheduleWaiting,
  type NewWaitingEvent,
  type NextTry,
} from '../state/waiting/waiting.ts';
import { recordArrivals, wake } from '../state/waiting/waking.ts';
import { deadLetterRecord } from './dead-letter-record.ts';

export interface WaitingChanges {
  readonly removed: readonly string[];
  readonly rescheduled: readonly NextTry[];
  readonly added: readonly NewWaitingEvent[];
  readonly woken: readonly string[];
  readonly superseding: readonly Superseding[];
}

export interface LetterChanges {
  readonly failed: readonly Failure[];
  /** Letters whose rejection had effects. If one exists already, so may the effects. */
  readonly mustBeNew: readonly string[];
  /** Letters whose events were tried again. If one is closed already, its event may have been applied. */
  readonly mustBeUnchanged: readonly Pick<KnownLetter, 'id' | 'passed'>[];
  readonly changedKeys: readonly KeyChange[];
  /** Superseded letters that no version would keep from being applied if they came again. */
  readonly skipped: readonly string[];
  readonly closed: readonly { id: string; status: LetterStatus }[];
}

/** All that a batch leaves in the engine's own tables. */
export interface BatchWrites {
  readonly marks: readonly string[];
  /** Of events that changed nothing, and may have their marks already. */
  readonly idleMarks: readonly string[];
  readonly arrivals: readonly string[];
  readonly outbox: readonly Bundle[];
  readonly waiting: WaitingChanges;
  readonly letters: LetterChanges;
  readonly timers: TimerChanges;
  readonly calls: readonly NewCall[];
}

export function isEmpty({ marks, arrivals, outbox, waiting, letters, timers, calls }: BatchWrites): boolean {
  const lists = [
    marks,
    arrivals,
    outbox,
    waiting.added,
    waiting.rescheduled,
    waiting.removed,
    letters.failed,
    letters.closed,
    timers.removed,
    timers.scheduled,
    calls,
  ];
  return lists.every(({ length }) => length === 0);
}

interface Target extends PipelineId {
  readonly deadLetterTopic: string;
  readonly wire: { readonly maxOutgoingBytes: number };
}

/** Writes within the batch's transaction, after its state: the outbox draws its ids when the aggregates' rows are locked. */
export async function writeBatch(
  sql: Sql,
  target: Target,
  { marks, idleMarks, arrivals, outbox, waiting, letters, timers, calls }: BatchWrites,
  withPositions: boolean,
): Promise<void> {
  // One connection runs these in turn. An event that stopped waiting may have begun to wait again.
  await Promise.all([
    removeWaiting(sql, waiting.removed),
    writeTimers(sql, target, timers),
    dequeue(sql, 'timer_id', timers.cancelled),
    addCalls(sql, target, calls),
    markInInbox(sql, marks),
    markSkipped(sql, idleMarks),
    rescheduleWaiting(sql, waiting.rescheduled),
    supersedeWaiting(sql, target, waiting.superseding),
    addWaiting(sql, target, waiting.added),
    wake(sql, waiting.woken),
    recordArrivals(sql, arrivals),
    appendToOutbox(sql, outbox, withPositions),
  ]);

  if (!(await areUnchanged(sql, letters.mustBeUnchanged))) throw new RaceError('The dead letter has changed meanwhile');
  await markPassed(sql, target, letters.changedKeys);
  const isNew = await openLetters(sql, target, letters.failed);
  if (!letters.mustBeNew.every((id) => isNew.get(id))) throw new RaceError('The event was dead-lettered before');
  await closeLetters(sql, letters.closed);
  await markSkipped(sql, letters.skipped);
  const notOpen = [...letters.closed, ...letters.failed.filter(({ id }) => !isNew.has(id))];
  await dequeue(
    sql,
    'id',
    notOpen.map(({ id }) => id),
  );
  const deadLetters = letters.failed
    .filter(({ id }) => isNew.get(id))
    .map((failure) =>
      deadLetterRecord(fromRecordRow(failure), failure.code, failure.reason, target.wire.maxOutgoingBytes),
    )
    .map((record) => deadLetterBundle(target.deadLetterTopic, record));
  await appendToOutbox(sql, deadLetters, withPositions);
}
