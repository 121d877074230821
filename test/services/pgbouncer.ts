import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { unprivileged } from './host.ts';
import { processService } from './native.ts';
import { freePort } from './ports.ts';
import { pgbouncer } from './programs.ts';
import { scratchDirectory } from './scratch.ts';
import type { Service } from './service.ts';

/** PgBouncer in transaction mode. Its `url` leads to the same database as `databaseUrl`. */
export async function startPgBouncer(databaseUrl: string, { poolSize = 10 } = {}): Promise<Service> {
  const url = new URL(databaseUrl);
  const port = await freePort();
  const directory = scratchDirectory('pgbouncer');
  // Round robin hands each transaction another connection, which exposes any reliance on session state.
  const config = `[databases]
* = host=127.0.0.1 port=${url.port} user=${url.username} password=${url.password}

[pgbouncer]
listen_addr = 127.0.0.1
listen_port = ${port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = ${poolSize}
server_round_robin = 1
server_login_retry = 1
`;
  writeFileSync(join(directory, 'pgbouncer.ini'), config);

  const service = processService('postgres', directory, port, async () => ({
    ...(await pgbouncer()),
    ...unprivileged,
    args: ['pgbouncer.ini'],
    // From 1.23 on, SIGTERM waits for clients to leave.
    stopSignal: 'SIGQUIT',
    discardSignal: 'SIGKILL',
  }));
  await service.start();
  url.port = String(port);
  return { ...service, url: url.href };
}
