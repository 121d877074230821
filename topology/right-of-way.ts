import type { PartitionFeed } from '../sources/source.ts';

/** A claim lapses after this long, so a topology that has stopped reading holds nobody up. */
const CLAIM_MS = 500;
const RECHECK_MS = 20;
/** A shorter backlog comes in one fetch. */
const LEAST_UNREAD = 1000;

/**
 * Gives the worker's one thread to a topology while it overtakes a backlog. Beside running batches, each of its fetches
 * would take several long turns of the event loop. A partition gives way only to a backlog shorter than its own, so it
 * loses a small share of the time that it needs anyway.
 */
export class RightOfWay {
  readonly #claims = new Map<PartitionFeed, { readonly unread: number; readonly until: number }>();

  /** Call it whenever records come for a topology that overtakes, with the number that the partition has after them. */
  claim(feed: PartitionFeed, unread = 0): void {
    if (unread > LEAST_UNREAD) this.#claims.set(feed, { unread, until: performance.now() + CLAIM_MS });
    else this.#claims.delete(feed);
  }

  /** The earliest time for a batch of another topology's partition, by `performance.now()`. Ask again then. */
  freeAt(feed: PartitionFeed): number {
    for (const [claimant, { unread, until }] of this.#claims) {
      const now = performance.now();
      if (until <= now) this.#claims.delete(claimant);
      else if (claimant.topic === feed.topic && unread < (feed.lag() ?? 0)) return now + RECHECK_MS;
    }
    return 0;
  }
}
