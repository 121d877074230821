import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { processService } from './native.ts';
import { freePort } from './ports.ts';
import { redisServer } from './programs.ts';
import { scratchDirectory } from './scratch.ts';
import type { Service } from './service.ts';

/** A private, native Redis with further flags, such as `--sentinel`. */
export async function startOwnRedis(...flags: string[]): Promise<Service> {
  const directory = scratchDirectory('redis');
  const port = await freePort();
  // A Sentinel needs a file to keep its state in.
  writeFileSync(join(directory, 'redis.conf'), `bind 127.0.0.1\nport ${port}\n`);
  const service = processService('redis', directory, port, async () => ({
    program: await redisServer(),
    args: ['redis.conf', ...flags],
    stopSignal: 'SIGTERM',
    discardSignal: 'SIGKILL',
  }));
  await service.start();
  return service;
}
