/**
 * Decides a batch's events one at a time, in memory, and notes what the commit must write.
 *
 * An event is tried together with its key's waiting events, in version order. Each try ends in one of three ways:
 * - handled: its change is kept, it gets an inbox mark, and its waiting row and dead letter go;
 * - rejected: it becomes a dead letter, with no inbox mark;
 * - deferred: it waits, or is rejected if that was its last attempt.
 * An event that creates its aggregate brings the key's waiting events and newer dead letters back for another try. So
 * does a dead letter that is applied at last: alone, it could undo the block that a newer letter has made.
 */
import type { StreamEvent } from '../../core/event.ts';
import { asHandler } from '../../core/failure.ts';
import type { Decision } from '../../operators/decision.ts';
import type { BatchWrites } from '../../sinks/postgres.ts';
import { Bundler } from '../../state/outbox-bundles.ts';
import type { LoadedState } from '../../state/state.ts';
import { storable } from '../../state/stored-record.ts';
import type { EventResult } from '../report.ts';
import { byVersion, type Entry } from './entry.ts';
import type { Item } from './item.ts';
import { LetterBook } from './letter-book.ts';
import type { Memory } from './recall.ts';
import { WaitingBook } from './waiting-book.ts';

type AnyDecision = Decision<unknown, unknown>;
type Final = Exclude<AnyDecision, { waitFor: string }>;

export interface Pipe {
  readonly state: LoadedState<unknown, unknown, StreamEvent> | undefined;
  /** Sends an entry through the rest of the pipe. */
  readonly send: (entry: Entry) => void;
}

const DUPLICATE = { outcome: 'skipped-duplicate' };
const FILTERED = { outcome: 'skipped-filtered' };

export class Judge {
  readonly results: EventResult[] = [];
  readonly #seen: Set<string>;
  readonly #waiting: WaitingBook;
  readonly #letters: LetterBook;
  readonly #tried = new Set<Entry>();
  readonly #marks: string[] = [];
  readonly #rejected: string[] = [];
  readonly #arrivals: string[] = [];
  readonly #outbox = new Bundler();

  constructor(memory: Memory, waitDelays: readonly number[], known: readonly Entry[]) {
    this.#seen = memory.seen;
    this.#waiting = new WaitingBook(memory.waiting, waitDelays);
    this.#letters = new LetterBook(memory.letters);
    const arrival = new Map(memory.waiting.map(({ id }, index) => [id, index]));
    const stored = known.filter(({ item }) => item.waiting && arrival.has(item.waiting.id));
    for (const entry of stored.sort((a, b) => (arrival.get(a.id) ?? 0) - (arrival.get(b.id) ?? 0)))
      this.#waiting.enter(entry);
    for (const entry of known) if (entry.item.resubmitted) this.#letters.enter(entry);
  }

  /** Whether the entry may reach its rule, and so needs its state loaded. */
  needsState(entry: Entry): boolean {
    return entry.event !== undefined && !entry.item.condemned && !this.#wasHandled(entry);
  }

  decide(entry: Entry, pipe: Pipe): void {
    const { waiting, resubmitted } = entry.item;
    if (waiting && (!this.#waiting.holds(entry) || this.#tried.has(entry))) return;
    const twin = waiting ? undefined : this.#waiting.scheduleOf(entry);
    if (twin) return this.#report(entry, resubmitted ? 'waiting' : DUPLICATE.outcome, resubmitted ? twin : {});
    if (!this.needsState(entry)) return void this.#try(entry, pipe);

    const others = this.#waiting.of(entry);
    let queue = others.length === 0 ? [entry] : inVersionOrder(others, [entry]);
    for (let next = queue.shift(); next; next = queue.shift()) {
      if (!this.#try(next, pipe)) continue;
      const letters = this.#letters.above(next).filter((letter) => !this.#waiting.scheduleOf(letter));
      queue = inVersionOrder(this.#waiting.of(entry), letters, queue);
    }
  }

  writes(): BatchWrites {
    const [waiting, letters] = [this.#waiting.changes(), this.#letters.changes()];
    return { marks: this.#marks, arrivals: this.#arrivals, outbox: this.#outbox.finish(), waiting, letters };
  }

  /** Inbox ids of the events that end as dead letters. */
  rejected(): string[] {
    return this.#rejected.filter((id) => !this.#seen.has(id));
  }

  /** The events that began to wait. Their dependency may have committed unseen meanwhile. */
  toRecheck(): Item[] {
    return this.#waiting.toRecheck().map(({ record, id, key }) => ({ record, waiting: { id, key } }));
  }

  #wasHandled(entry: Entry): boolean {
    return this.#seen.has(entry.inboxId ?? '') || this.#letters.isDiscarded(entry);
  }

  /** Returns whether the key's stored events are due for another try. */
  #try(entry: Entry, pipe: Pipe): boolean {
    if (entry.item.waiting) this.#tried.add(entry);
    const decision = this.#decisionOn(entry, pipe);
    const reopens = 'waitFor' in decision ? this.#defer(entry, decision, pipe) : this.#conclude(entry, decision, pipe);
    if (entry.event) entry.reset();
    return reopens;
  }

  #defer(entry: Entry, decision: Exclude<AnyDecision, Final>, pipe: Pipe): boolean {
    const { code, reason, waitFor, stateIfExpired } = decision;
    const before = this.#waiting.scheduleOf(entry);
    if (!this.#waiting.defer(entry, code, waitFor))
      return this.#conclude(entry, { reject: code, reason, state: stateIfExpired }, pipe);
    if (!before || before.due || before.code !== code) this.#report(entry, 'waiting', decision, before !== undefined);
    return false;
  }

  #decisionOn(entry: Entry, { state, send }: Pipe): AnyDecision {
    const { event, item } = entry;
    if (this.#wasHandled(entry)) return DUPLICATE;
    if (item.condemned || !event) return item.condemned ?? entry.decision ?? FILTERED;
    entry.view = asHandler(() => state?.read(event));
    send(entry);
    return entry.decision ?? FILTERED;
  }

  #conclude(entry: Entry, decision: Final, { state }: Pipe): boolean {
    const { event, inboxId } = entry;
    const retried = this.#waiting.holds(entry);
    this.#waiting.end(entry);
    if (decision.state !== undefined && event) asHandler(() => state?.keep(decision.state, event));
    if (decision.events) for (const outgoing of entry.outgoing) this.#outbox.add(outgoing);

    if ('reject' in decision) {
      if (inboxId) this.#rejected.push(inboxId);
      this.#letters.fail(entry, decision.reject, decision.reason, decision.details);
      this.#report(entry, decision.outcome ?? 'dead-lettered', { ...decision, code: decision.reject }, retried);
      return false;
    }
    if (inboxId && decision !== DUPLICATE && decision !== FILTERED) {
      this.#seen.add(inboxId);
      this.#marks.push(inboxId);
    }
    this.#letters.close(entry, decision.outcome === 'skipped-stale' ? 'superseded' : 'resolved');
    if (decision.supersedes) this.#letters.supersede(entry);
    if (decision.creates !== undefined) this.#arrivals.push(storable(decision.creates));
    this.#report(entry, decision.outcome, decision, retried);
    return decision.creates !== undefined || (entry.item.resubmitted === true && decision.state !== undefined);
  }

  #report(
    entry: Entry,
    outcome: string,
    told: Partial<Pick<EventResult, 'code' | 'reason' | 'warnings' | 'details'> & { events: unknown }>,
    retried = false,
  ): void {
    this.results.push({
      id: told.code || retried ? entry.id : entry.inboxId,
      record: entry.record,
      metadata: entry.metadata,
      key: entry.event?.key ?? null,
      version: entry.version,
      storedVersion: entry.storedVersion,
      outcome,
      code: told.code,
      reason: told.reason,
      warnings: told.warnings?.length ? [...entry.warnings, ...told.warnings] : entry.warnings,
      details: told.details,
      published: told.events ? entry.outgoing.length : 0,
      retried,
    });
  }
}

function inVersionOrder(...groups: readonly Entry[][]): Entry[] {
  return [...new Set(([] as Entry[]).concat(...groups))].sort(byVersion);
}
