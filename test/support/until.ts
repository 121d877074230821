import { setTimeout as sleep } from 'node:timers/promises';
import { inspect } from 'node:util';

type Falsy = false | 0 | '' | null;

/**
 * Polls until `check` returns something truthy, and returns that. A check that throws is tried again, and one that
 * returns nothing has failed, so wrap assertions in `eventually` instead. The failure shows the last result.
 */
export async function until<T>(
  what: string,
  check: () => T | Falsy | undefined | Promise<T | Falsy | undefined>,
  { timeout = 60_000, interval = 50 } = {},
): Promise<T> {
  // Made here so that its stack points at the caller.
  const failure = new Error();
  const deadline = performance.now() + timeout;
  for (;;) {
    let last: string;
    try {
      const result = await check();
      if (result) return result;
      last = inspect(result);
    } catch (error) {
      last = (error as Error | undefined)?.message || inspect(error);
    }
    if (performance.now() >= deadline) {
      failure.message = `Waited ${timeout} ms for ${what}. Last result: ${last}`;
      throw failure;
    }
    await sleep(interval);
  }
}

/** Polls until `assertions` stops throwing, and returns what it returned. */
export async function eventually<T>(
  assertions: () => T | Promise<T>,
  options?: { timeout?: number; interval?: number },
): Promise<T> {
  return (await until('the assertions to hold', async () => ({ value: await assertions() }), options)).value;
}
