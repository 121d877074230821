import type { EventResult } from '../../topology/report.ts';

/** Counts each event once, under its last outcome. */
export class OutcomeCounts {
  readonly #counts = new Map<string, { outcome: string; code: string | undefined; count: number }>();
  /** Events that may be tried again, with the tally that counts them now. */
  readonly #unfinished = new Map<string, { count: number }>();

  add({ id, outcome, code, record }: EventResult): void {
    const label = code ? `${outcome} ${code}` : outcome;
    const tally = this.#counts.get(label) ?? { outcome, code, count: 0 };
    this.#counts.set(label, tally);
    tally.count++;
    if (!code && this.#unfinished.size === 0) return;

    // A second delivery of an event has its id, but another position.
    const delivery = `${id} ${record.partition} ${record.offset}`;
    const earlier = outcome === 'skipped-duplicate' ? undefined : this.#unfinished.get(delivery);
    if (earlier) earlier.count--;
    if (code) this.#unfinished.set(delivery, tally);
    else if (earlier) this.#unfinished.delete(delivery);
  }

  /** The most frequent first. */
  list(): { outcome: string; code: string | undefined; count: number }[] {
    return [...this.#counts.values()].filter(({ count }) => count > 0).sort((a, b) => b.count - a.count);
  }
}
