import { randomInt } from 'node:crypto';
import { createServer } from 'node:net';

// Below the range for outgoing connections, and in a band for each jest worker, so that nothing takes the port of a
// server while it is stopped.
const bandSize = 1000;
const bandStart = 20_000 + (Number(process.env.JEST_WORKER_ID ?? 0) % 12) * bandSize;
let cursor = randomInt(bandSize);

export function isFree(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const server = createServer().once('error', () => resolve(false));
    server.listen(port, '127.0.0.1', () => server.close(() => resolve(true)));
  });
}

export async function freePort(): Promise<number> {
  for (let tries = 0; tries < bandSize; tries++) {
    const port = bandStart + (cursor++ % bandSize);
    if (await isFree(port)) return port;
  }
  throw new Error(`No free port from ${bandStart} to ${bandStart + bandSize - 1}`);
}
