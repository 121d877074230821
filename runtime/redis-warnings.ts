import type { Logger } from '../core/logger.ts';
import type { RedisClient } from '../core/redis.ts';

/** Looks at each new connection, and logs what only an operator can put right. */
export function warnOfRedis(redis: RedisClient, logger: Logger): void {
  let last: string | undefined;

  async function look(): Promise<void> {
    if (redis.status !== 'ready' && !redis.loginRefused) return;
    const problem = await redis.problem();
    if (problem && problem !== last) logger.warn(`Redis cannot be used: ${problem}`);
    last = problem;
  }

  // An outage is reported by the commands that it fails.
  const lookSoon = () => void look().catch(() => {});
  redis.on('ready', lookSoon).on('error', lookSoon);
  lookSoon();
}
