/**
 * Tries a batch's events in memory, and notes what the commit must write. An order says which event is tried when. Each
 * try ends in one of three ways:
 * - handled: its change is kept, it gets an inbox mark, and its waiting row and dead letter go;
 * - rejected: it becomes a dead letter, with no inbox mark, and its effects are kept the first time only;
 * - deferred: it waits, or is rejected if that was its last attempt.
 */
import type { StreamEvent } from '../../core/event.ts';
import type { AnyDecision, Deferred } from '../../operators/decision.ts';
import type { Delivery } from '../../operators/delivery.ts';
import type { Trial } from '../../operators/trial.ts';
import type { BatchWrites } from '../../sinks/postgres.ts';
import type { NewCall } from '../../state/calls/calls.ts';
import { Bundler } from '../../state/outbox/outbox-bundles.ts';
import type { LoadedState } from '../../state/state.ts';
import { storable } from '../../state/stored-record.ts';
import { FAILING, SUPERSEDED } from '../../state/waiting/waiting.ts';
import type { ActivePipeline } from '../../topology/config/config.ts';
import type { EventResult } from '../../topology/report.ts';
import type { History } from './history.ts';
import { LetterBook } from './letter-book.ts';
import { DUPLICATE, MarkBook } from './mark-book.ts';
import { TimerBook } from './timer-book.ts';
import { WaitingBook } from './waiting-book.ts';

/** A decision on a delivery, with its trial if it needed the state. */
export type Try = Pick<Trial, 'delivery' | 'decision'> & Partial<Trial>;
type Final = Exclude<AnyDecision, { waitFor: string }>;
type Told = Partial<Pick<EventResult, 'code' | 'reason' | 'warnings' | 'details'>>;

export const STALE = { outcome: 'skipped-stale' };
const FILTERED = { outcome: 'skipped-filtered' };
/** The topology that is overtaken lets the event wait, or dead-letters it. */
const LEFT_TO_OTHER = { outcome: 'skipped-ignored' };
const NO_EFFECTS = { state: undefined, events: undefined, schedule: undefined, cancel: undefined, call: undefined };
const NONE: readonly never[] = [];

/** The names that a decision creates. */
export const createdBy = (decision: AnyDecision): readonly string[] =>
  'creates' in decision && decision.creates !== undefined ? [decision.creates].flat().map(storable) : NONE;

/** Whether a decision is an outcome and nothing else. */
function isBare(decision: object): boolean {
  for (const name in decision) if (name !== 'outcome' && decision[name as keyof object] !== undefined) return false;
  return true;
}

export class Decider {
  readonly results: EventResult[] = [];
  readonly waiting: WaitingBook;
  readonly letters: LetterBook;
  readonly inbox = new MarkBook();
  timers = new TimerBook(new Set());
  state: LoadedState<unknown, unknown, StreamEvent> | undefined;
  readonly #pipeline: ActivePipeline;
  readonly #history: History;
  readonly #keepsOrder: boolean;
  readonly #created: string[] = [];
  readonly #calls: NewCall[] = [];
  readonly #outbox = new Bundler();
  #bytes = 0;

  constructor(history: History, pipeline: ActivePipeline, known: readonly Delivery[]) {
    this.#pipeline = pipeline;
    this.#history = history;
    this.#keepsOrder = pipeline.declaration.order !== 'newest';
    this.letters = new LetterBook(history, known);
    const idOf = (delivery: Delivery) => (this.#keepsOrder && this.letters.letterOf(delivery)?.id) || delivery.id;
    this.waiting = new WaitingBook(history.waiting, known, !this.#keepsOrder, idOf);
  }

  /** Whether what the batch is to write has filled its share of the memory budget. */
  get isFull(): boolean {
    return this.#bytes >= this.#pipeline.maxBatchBytes;
  }

  get hasCreated(): boolean {
    return this.#created.length > 0;
  }

  /** Whether the delivery may reach its rule, and so needs its state loaded. */
  needsState(delivery: Delivery): boolean {
    return delivery.event !== undefined && !this.#wasHandled(delivery);
  }

  /** Decides, and keeps nothing. Rules are pure, so a try may be dropped. */
  try(delivery: Delivery): Try {
    const { event, verdict } = delivery;
    if (this.#wasHandled(delivery)) return { delivery, decision: DUPLICATE };
    if (this.waiting.ownEntry(delivery)?.code === SUPERSEDED) return { delivery, decision: STALE };
    this.letters.noteTry(delivery);
    const tried: Try = event
      ? this.#pipeline.declaration.decide(delivery, this.state?.read(event))
      : { delivery, decision: verdict ?? FILTERED, calls: delivery.calls };
    const isLeft = this.#pipeline.overtakes && ('waitFor' in tried.decision || 'reject' in tried.decision);
    return isLeft ? { delivery, decision: LEFT_TO_OTHER } : tried;
  }

  /** Lets a try take effect. Returns the decision that stands. */
  keep(tried: Try): AnyDecision {
    const { delivery, decision } = tried;
    this.timers.fire(delivery);
    if (!('waitFor' in decision)) return this.#conclude(tried, decision);
    if (this.#defer(delivery, decision)) return decision;
    const { code, reason, stateIfExpired, waitFor } = decision;
    return this.#conclude({ delivery, decision }, { reject: code, reason, state: stateIfExpired }, waitFor);
  }

  /** Answers a second delivery of an event that waits. */
  repeat(delivery: Delivery, code: string): void {
    this.timers.fire(delivery);
    if (delivery.origin.kind === 'letter') this.report({ delivery }, 'waiting', { code });
    else this.report({ delivery }, DUPLICATE.outcome);
  }

  /** Keeps an event from being applied if it comes again in this batch. */
  forget(id: string): void {
    this.#history.seen.add(id);
  }

  report(
    { delivery, storedVersion }: Pick<Try, 'delivery' | 'storedVersion'>,
    outcome: string,
    told: Told = {},
    retried = false,
    published = 0,
  ): void {
    this.results.push({
      id: told.code || retried ? delivery.id : delivery.inboxId,
      record: delivery.record,
      metadata: delivery.metadata,
      key: delivery.event?.key ?? null,
      version: delivery.version,
      storedVersion,
      outcome,
      code: told.code,
      reason: told.reason,
      warnings: told.warnings?.length ? [...delivery.warnings, ...told.warnings] : delivery.warnings,
      details: told.details,
      published,
      retried,
    });
  }

  writes(): BatchWrites {
    const [waiting, letters, timers] = [this.waiting.changes(), this.letters.changes(), this.timers.changes()];
    const arrivals = [...this.#created, ...this.waiting.ended];
    if (this.#history.isAssumed) for (const { id } of waiting.added) this.inbox.leaveUnmarked(id);
    return {
      marks: this.inbox.marks,
      idleMarks: this.inbox.idle,
      arrivals,
      outbox: this.#outbox.finish(),
      waiting,
      letters,
      timers,
      calls: this.#calls,
    };
  }

  #wasHandled(delivery: Delivery): boolean {
    return this.#history.seen.has(delivery.inboxId ?? '') || this.letters.isSettled(delivery);
  }

  /** Returns false if that was its last attempt. An early try that changes nothing is not reported. */
  #defer(delivery: Delivery, decision: Deferred<unknown>): boolean {
    const { code, waitFor } = decision;
    const before = this.waiting.entryOf(delivery);
    const isNews = before?.due !== false || before.code !== code;
    if (code === FAILING) this.waiting.retry(delivery, waitFor, this.#pipeline.retry);
    else if (!this.waiting.defer(delivery, code, waitFor, this.#pipeline.waitDelays)) return false;
    if (isNews) this.report({ delivery }, 'waiting', decision, before !== undefined);
    return true;
  }

  #conclude(tried: Try, decision: Final, waitedFor?: string): Final {
    const { delivery, outgoing = NONE, timerChanges = NONE } = tried;
    const { event, inboxId } = delivery;
    const entry = this.waiting.ownEntry(delivery);
    if ('reject' in decision && this.letters.isRepeat(delivery, decision.reject))
      decision = { ...decision, ...NO_EFFECTS };
    if (decision.state !== undefined && event) {
      this.state?.keep(decision.state, event);
      if (this.#keepsOrder && !this.letters.isEmpty) this.letters.pass(delivery);
    }
    // A rule's own rejection is a verdict, and holds nothing.
    const keepsPlace = this.#keepsOrder && 'reject' in decision && !tried.byRule && delivery.key !== null;
    if (entry && !keepsPlace) this.waiting.end(entry);
    if (decision.schedule || decision.cancel) {
      this.timers.keep(timerChanges);
      this.waiting.cancelTimers(delivery, (id) => timerChanges.some(([changed]) => changed === id));
      for (const [, timer] of timerChanges) this.#bytes += timer?.record_value.length ?? 0;
    }
    for (const call of (decision.call && tried.calls) ?? NONE) {
      this.#calls.push(call);
      this.#bytes += call.record_value.length;
    }
    const published = decision.events && !this.#history.withholdsEvents ? outgoing : NONE;
    for (const each of published) {
      this.#outbox.add(each);
      this.#bytes += each.headers.length + (each.payload?.length ?? 0);
    }

    if ('reject' in decision) {
      const { reject: code, outcome = 'dead-lettered' } = decision;
      // Another worker may have applied it while we waited for its rows, and so made its rule refuse it here.
      if (inboxId) this.inbox.leaveUnmarked(inboxId);
      const letter = this.letters.fail(delivery, decision);
      if (entry || keepsPlace) letter.passed = false;
      if (keepsPlace) this.waiting.keepForLetter(delivery, code, waitedFor);
      letter.arrival = this.waiting.entryOf(delivery)?.arrival ?? null;
      this.report(tried, outcome, { ...decision, code }, entry !== undefined, published.length);
      return decision;
    }
    const letter = this.letters.letterOf(delivery);
    if (inboxId && decision !== DUPLICATE) this.#mark(inboxId, decision, !entry && !letter);
    const isSuperseded = this.#keepsOrder ? decision === STALE : decision.outcome === STALE.outcome;
    this.letters.close(letter, isSuperseded ? 'superseded' : 'resolved');
    if (decision.creates !== undefined) this.#created.push(...createdBy(decision));
    this.report(tried, decision.outcome, decision, entry !== undefined, published.length);
    return decision;
  }

  /** Call it just before the event is reported. */
  #mark(id: string, decision: Exclude<Final, { reject: string }>, isFirstTry: boolean): void {
    const { isAssumed } = this.#history;
    if (decision.outcome === FILTERED.outcome) {
      if (isAssumed) this.inbox.leaveUnmarked(id);
      return;
    }
    this.forget(id);
    if (isAssumed && isFirstTry && isBare(decision)) this.inbox.markIdle(id, this.results.length);
    else this.inbox.marks.push(id);
  }
}
