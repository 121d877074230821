import { once } from 'node:events';
import { Redis } from 'ioredis';
import { UsageError } from './errors.ts';

/** A client that fails at once while Redis is away and reconnects by itself. Resolves after the first try. */
export async function connectRedis(url: string, timeout: number): Promise<Redis> {
  if (!/^rediss?:\/\//.test(url) || !URL.canParse(url)) {
    throw new UsageError('The Redis URL must look like redis://HOST:PORT or rediss://HOST:PORT.');
  }
  const redis = new Redis(url, {
    enableOfflineQueue: false,
    maxRetriesPerRequest: 0,
    autoResendUnfulfilledCommands: false,
    commandTimeout: timeout,
    socketTimeout: timeout * 4,
    disconnectTimeout: 0,
    retryStrategy: (tries) => Math.min(tries * 100, 2000),
    // A replica after a failover: the next connection may find the new primary.
    reconnectOnError: (error) => error.message.includes('READONLY'),
  });
  // Commands report their own failures.
  redis.on('error', () => {});
  await once(redis, 'ready', { signal: AbortSignal.timeout(timeout) }).catch(() => {});
  return redis;
}
