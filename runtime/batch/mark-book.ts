import { RaceError } from '../../core/failure.ts';
import type { EventResult } from '../../topology/report.ts';

export const DUPLICATE = { outcome: 'skipped-duplicate' };

/**
 * What a batch leaves in the inbox, and what it must still ask there. An event that was taken for new and is not
 * fails the batch, unless it changed nothing: then only its outcome was wrong. Most repeats are stale, and so are such.
 */
export class MarkBook {
  /** Marking one of these a second time fails. */
  readonly marks: string[] = [];
  /** The events that changed nothing, with the place of each one's result. */
  readonly #idle = new Map<string, number>();
  readonly #unmarked = new Set<string>();

  get idle(): string[] {
    return [...this.#idle.keys()];
  }

  /** To be looked up in the inbox, before any is marked. */
  get unconfirmed(): string[] {
    return [...this.#idle.keys(), ...this.#unmarked];
  }

  markIdle(id: string, place: number): void {
    this.#idle.set(id, place);
  }

  /** Notes an event that gets no mark, and must have none. */
  leaveUnmarked(id: string): void {
    this.#unmarked.add(id);
  }

  /** Takes those of `unconfirmed` that the inbox has, and corrects their `results`. */
  confirm(found: readonly string[], results: EventResult[]): void {
    for (const id of found) {
      if (this.#unmarked.has(id)) throw new RaceError('The event has been handled already');
      const place = this.#idle.get(id)!;
      results[place] = { ...results[place]!, ...DUPLICATE, storedVersion: undefined };
      this.#idle.delete(id);
    }
  }
}
