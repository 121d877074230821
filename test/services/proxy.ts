import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { freePort } from './ports.ts';

/**
 * A TCP proxy in this process, in front of a server on loopback. It does not suit Kafka, whose clients go on to the
 * address that the broker advertises.
 */
export async function startProxy(targetUrl: string) {
  const url = new URL(targetUrl);
  let targetPort = Number(url.port);
  const port = await freePort();
  url.port = String(port);

  const sockets = new Set<Socket>();
  /** While frozen: what is to happen at the thaw, in order. */
  let held: (() => void)[] | undefined;
  const pass = (step: () => void) => (held ? held.push(step) : step());

  function forward(from: Socket, to: Socket) {
    sockets.add(from);
    from.on('error', () => {});
    from.on('data', (chunk) => {
      from.pause();
      pass(() => to.write(chunk, () => from.resume()));
    });
    from.on('end', () => pass(() => to.end()));
    from.on('close', () => {
      sockets.delete(from);
      pass(() => to.end(() => to.destroy()));
    });
  }

  const options = { allowHalfOpen: true, noDelay: true };
  const server = createServer(options, (client) => {
    const upstream = connect({ ...options, host: '127.0.0.1', port: targetPort });
    forward(client, upstream);
    forward(upstream, client);
  });
  await once(server.listen(port, '127.0.0.1'), 'listening');

  /** Drops every open connection. New ones are accepted. */
  function cut() {
    for (const socket of sockets) socket.destroy();
  }

  return {
    /** `targetUrl` with the proxy's port. */
    url: url.href,
    port,
    cut,
    /** Leads to another server from now on, as a floating address does. */
    moveTo(otherPort: number) {
      targetPort = otherPort;
      cut();
    },
    /** Passes nothing on, not even a close, on open connections and on new ones. */
    freeze() {
      held ??= [];
    },
    /** Delivers what was held back. */
    thaw() {
      const steps = held ?? [];
      held = undefined;
      for (const step of steps) step();
    },
    async close() {
      cut();
      await new Promise((resolve) => server.close(resolve));
    },
  };
}
