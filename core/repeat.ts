import { backoffDelay, pause, type Backoff } from './backoff.ts';
import { UsageError } from './errors.ts';
import type { Logger } from './logger.ts';

export interface Persistence {
  readonly backoff: Backoff;
  readonly logger: Logger;
  readonly signal: AbortSignal;
}

/** Tries until `work` succeeds or `signal` aborts. Only a `UsageError`, which no retry can cure, gets through. */
export async function persist<Result>(
  task: string,
  { backoff, logger, signal }: Persistence,
  work: () => Promise<Result>,
): Promise<Result | undefined> {
  for (let failures = 1; !signal.aborted; failures++) {
    try {
      return await work();
    } catch (err) {
      if (err instanceof UsageError) throw err;
      const retryInMs = backoffDelay(backoff, failures);
      logger.error({ err, retryInMs }, `cannot ${task}`);
      await pause(retryInMs, signal);
    }
  }
  return undefined;
}

/** Runs `round` again and again until `signal` aborts. Each round resolves to the milliseconds before the next. */
export async function repeat(task: string, persistence: Persistence, round: () => Promise<number>): Promise<void> {
  while (!persistence.signal.aborted) {
    const rest = await persist(task, persistence, round);
    if (rest) await pause(rest, persistence.signal);
  }
}
