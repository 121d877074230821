// What lies between a contender and Postgres, when a measurement is about that.
import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';
import type { Rig } from '../../tools/load/rig.ts';
import { RoundTrips, type Trips } from './round-trips.ts';

/** Each way. */
export const DELAY_MS = 2;

export interface Link {
  readonly url: string;
  /** What it has measured since it was last asked. */
  take(): { trips?: Trips; addedMs?: number };
}

export const directLink = ({ databaseUrl }: Rig): Link => ({ url: databaseUrl, take: () => ({}) });

/** `tables` matches the statements on the job's own tables. */
export async function countingLink(rig: Rig, tables: RegExp): Promise<Link> {
  const trips = new RoundTrips(tables);
  const url = await listen(rig, (client, server) => {
    const { sent, answered } = trips.watchConnection();
    client.on('data', sent).pipe(server);
    server.on('data', answered).pipe(client);
  });
  return { url, take: () => ({ trips: trips.take() }) };
}

/**
 * Requests are held for both ways, and answers pass at once. Neither end can tell that from a delay each way, and it
 * takes far fewer timers, since Postgres answers in small pieces.
 */
export async function delayingLink(rig: Rig): Promise<Link> {
  const hold = 2 * DELAY_MS;
  const queue: { since: number; pass: () => void }[] = [];
  const never = new Int32Array(new SharedArrayBuffer(4));
  let held = { count: 0, ms: 0 };

  function release() {
    while (queue[0]) {
      const left = queue[0].since + hold - performance.now();
      if (left >= 1) return void setTimeout(release, Math.floor(left));
      // Timers know only whole milliseconds. This sleeps for the rest, where spinning would take a core.
      if (left > 0) Atomics.wait(never, 0, 0, left);
      const { since, pass } = queue.shift()!;
      held = { count: held.count + 1, ms: held.ms + performance.now() - since };
      pass();
    }
  }
  function later(pass: () => void) {
    if (queue.push({ since: performance.now(), pass }) === 1) setTimeout(release, hold - 1);
  }

  const url = await listen(rig, (client, server) => {
    client.on('data', (chunk) => later(() => server.write(chunk)));
    server.pipe(client);
  });
  function take() {
    const addedMs = held.ms / held.count;
    held = { count: 0, ms: 0 };
    return { addedMs };
  }
  return { url, take };
}

/** Resolves to the URL of the rig's database behind a proxy in this process. */
async function listen(rig: Rig, join: (client: Socket, server: Socket) => void): Promise<string> {
  const url = new URL(rig.databaseUrl);
  const target = { host: url.hostname, port: Number(url.port), noDelay: true };
  const proxy = createServer({ noDelay: true }, (client) => {
    const server = connect(target);
    client.on('error', () => {}).on('close', () => server.destroy());
    server.on('error', () => {}).on('close', () => client.end());
    join(client, server);
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  // A worker needs its database as it stops.
  rig.scratch.defer('a proxy', () => rig.stopWorkers().finally(() => proxy.close()));
  url.host = `127.0.0.1:${(proxy.address() as AddressInfo).port}`;
  return url.href;
}
