import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';

/** The service of examples/prices. A kettle costs 1,990 cents, and it knows nothing else. */
export async function startPriceService({ delay = 0 } = {}) {
  const server = createServer(({ url }, response) =>
    setTimeout(() => response.writeHead(url === '/prices/kettle' ? 200 : 404).end('{"cents":1990}'), delay),
  );
  const listen = (port: number) => once(server.listen(port, '127.0.0.1'), 'listening');
  await listen(0);
  const { port } = server.address() as AddressInfo;
  return {
    url: `http://127.0.0.1:${port}`,
    start: () => listen(port),
    stop() {
      server.close();
      server.closeAllConnections();
    },
  };
}
