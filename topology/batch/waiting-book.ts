import type { WaitingChanges } from '../../sinks/postgres.ts';
import { storable, toRecordRow } from '../../state/stored-record.ts';
import type { NextTry, WaitingEvent } from '../../state/waiting.ts';
import type { Entry } from './entry.ts';

type Schedule = Pick<WaitingEvent, 'code' | 'dependency' | 'attempts' | 'due'>;

/** The waiting events of a batch's keys, as the batch changes them in memory. */
export class WaitingBook {
  readonly #delays: readonly number[];
  readonly #stored: ReadonlySet<string>;
  readonly #schedules: Map<string, Schedule>;
  readonly #byKey = new Map<string, Set<Entry>>();
  readonly #nextTries = new Map<Entry, NextTry>();
  readonly #ended = new Set<string>();

  constructor(stored: readonly WaitingEvent[], delays: readonly number[]) {
    this.#delays = delays;
    this.#stored = new Set(stored.map(({ id }) => id));
    this.#schedules = new Map(stored.map((row) => [row.id, row]));
  }

  /** Makes a stored event's entry known, so that it is tried with the others of its key. */
  enter(entry: Entry): void {
    this.#byKey.set(entry.key, (this.#byKey.get(entry.key) ?? new Set<Entry>()).add(entry));
  }

  /** The schedule of this event, whichever delivery of it waits. */
  scheduleOf(entry: Entry): Schedule | undefined {
    return this.#schedules.size === 0 ? undefined : this.#schedules.get(entry.id);
  }

  /** Whether this very entry waits. */
  holds(entry: Entry): boolean {
    return this.#byKey.size > 0 && (this.#byKey.get(entry.key)?.has(entry) ?? false);
  }

  of(entry: Entry): Entry[] {
    return this.#byKey.size === 0 ? [] : [...(this.#byKey.get(entry.key) ?? [])];
  }

  /** Lets the entry wait, or wait on. Returns false if that was its last attempt. */
  defer(entry: Entry, code: string, waitFor: string): boolean {
    const before = this.scheduleOf(entry);
    const attempts = (before?.attempts ?? 0) + (before?.due ? 1 : 0);
    const earlier = this.#nextTries.get(entry);
    const delay = !before || before.due ? this.#delays[attempts] : (earlier?.delay ?? null);
    if (delay === undefined) return false;

    const dependency = storable(waitFor);
    const recheck = dependency !== before?.dependency || (earlier?.recheck ?? false);
    this.#schedules.set(entry.id, { code, dependency, attempts, due: false });
    this.#nextTries.set(entry, { id: entry.id, code: storable(code), dependency, attempts, delay, recheck });
    this.enter(entry);
    return true;
  }

  end(entry: Entry): void {
    if (!this.holds(entry)) return;
    this.#byKey.get(entry.key)?.delete(entry);
    this.#schedules.delete(entry.id);
    this.#nextTries.delete(entry);
    if (this.#stored.has(entry.id)) this.#ended.add(entry.id);
  }

  /** The entries that began to wait for something new. */
  toRecheck(): Entry[] {
    return [...this.#nextTries].filter(([, { recheck }]) => recheck).map(([entry]) => entry);
  }

  changes(): WaitingChanges {
    const keepsRow = (id: string) => this.#stored.has(id) && !this.#ended.has(id);
    return {
      removed: [...this.#ended],
      rescheduled: [...this.#nextTries.values()].filter(({ id }) => keepsRow(id)),
      added: [...this.#nextTries]
        .filter(([{ id }]) => !keepsRow(id))
        .map(([entry, nextTry]) => ({ ...nextTry, ...entry.labels(), key: entry.key, ...toRecordRow(entry.record) })),
    };
  }
}
