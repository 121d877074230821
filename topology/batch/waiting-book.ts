import type { Delivery } from '../../operators/delivery.ts';
import type { WaitingChanges } from '../../sinks/postgres.ts';
import { storable, toRecordRow } from '../../state/stored-record.ts';
import type { NextTry, WaitingEvent } from '../../state/waiting.ts';

type Schedule = Pick<WaitingEvent, 'code' | 'dependency' | 'attempts' | 'due'>;

/** The waiting events of a batch's keys, as the batch changes them in memory. */
export class WaitingBook {
  readonly #delays: readonly number[];
  readonly #stored: ReadonlySet<string>;
  readonly #schedules: Map<string, Schedule>;
  readonly #byKey = new Map<string, Set<Delivery>>();
  readonly #nextTries = new Map<Delivery, NextTry>();
  readonly #ended = new Set<string>();

  constructor(stored: readonly WaitingEvent[], delays: readonly number[]) {
    this.#delays = delays;
    this.#stored = new Set(stored.map(({ id }) => id));
    this.#schedules = new Map(stored.map((row) => [row.id, row]));
  }

  /** Makes a stored event's delivery known, so that it is tried with the others of its key. */
  enter(delivery: Delivery): void {
    this.#byKey.set(delivery.key, (this.#byKey.get(delivery.key) ?? new Set<Delivery>()).add(delivery));
  }

  /** The schedule of this event, whichever delivery of it waits. */
  scheduleOf(delivery: Delivery): Schedule | undefined {
    return this.#schedules.size === 0 ? undefined : this.#schedules.get(delivery.id);
  }

  /** Whether this very delivery waits. */
  holds(delivery: Delivery): boolean {
    return this.#byKey.size > 0 && (this.#byKey.get(delivery.key)?.has(delivery) ?? false);
  }

  of(delivery: Delivery): Delivery[] {
    return this.#byKey.size === 0 ? [] : [...(this.#byKey.get(delivery.key) ?? [])];
  }

  /** Lets the delivery wait, or wait on. Returns false if that was its last attempt. */
  defer(delivery: Delivery, code: string, waitFor: string): boolean {
    const before = this.scheduleOf(delivery);
    const attempts = (before?.attempts ?? 0) + (before?.due ? 1 : 0);
    const earlier = this.#nextTries.get(delivery);
    const delay = !before || before.due ? this.#delays[attempts] : (earlier?.delay ?? null);
    if (delay === undefined) return false;

    const dependency = storable(waitFor);
    const recheck = dependency !== before?.dependency || (earlier?.recheck ?? false);
    this.#schedules.set(delivery.id, { code, dependency, attempts, due: false });
    this.#nextTries.set(delivery, { id: delivery.id, code: storable(code), dependency, attempts, delay, recheck });
    this.enter(delivery);
    return true;
  }

  end(delivery: Delivery): void {
    if (!this.holds(delivery)) return;
    this.#byKey.get(delivery.key)?.delete(delivery);
    this.#schedules.delete(delivery.id);
    this.#nextTries.delete(delivery);
    if (this.#stored.has(delivery.id)) this.#ended.add(delivery.id);
  }

  /** The deliveries that began to wait for something new. */
  toRecheck(): Delivery[] {
    return [...this.#nextTries].filter(([, { recheck }]) => recheck).map(([delivery]) => delivery);
  }

  changes(): WaitingChanges {
    const keepsRow = (id: string) => this.#stored.has(id) && !this.#ended.has(id);
    return {
      removed: [...this.#ended],
      rescheduled: [...this.#nextTries.values()].filter(({ id }) => keepsRow(id)),
      added: [...this.#nextTries]
        .filter(([{ id }]) => !keepsRow(id))
        .map(([delivery, nextTry]) => ({
          ...nextTry,
          ...delivery.labels(),
          key: delivery.key,
          ...toRecordRow(delivery.record),
        })),
    };
  }
}
