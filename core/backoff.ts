import { setTimeout } from 'node:timers/promises';

/** The first and the longest wait of a retry that never gives up, in milliseconds. */
export interface Backoff {
  readonly min: number;
  readonly max: number;
}

/** The wait after `failures` failures in a row (1 or more). */
export function backoffDelay({ min, max }: Backoff, failures: number): number {
  return Math.min(max, min * 2 ** (failures - 1));
}

/** Waits, but resolves early once `signal` aborts. */
export async function pause(milliseconds: number, signal?: AbortSignal): Promise<void> {
  await setTimeout(milliseconds, undefined, { signal }).catch(() => {});
}

/** Waits for `work`, but no longer than `milliseconds`. */
export async function atMost(milliseconds: number, work: Promise<unknown>): Promise<void> {
  const ended = new AbortController();
  await Promise.race([work, pause(milliseconds, ended.signal)]).finally(() => ended.abort(null));
}
