// The servers of `./dev up`. They outlive the command, so `.dev/servers.json` records where they are.
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { cacheDirectory, checkout, isRoot, run } from './host.ts';
import { nativeService } from './native.ts';
import { freePort } from './ports.ts';
import { devRuntime, type Runtime } from './runtime.ts';
import { readableTemporaryDirectory } from './scratch.ts';
import { type ServiceName, serviceNames } from './service.ts';

export interface DevServers {
  runtime: Runtime;
  directory: string;
  ports: Record<ServiceName | 'controller', number>;
}

const stateFile = join(checkout, '.dev/servers.json');

export function findDevServers(): DevServers | undefined {
  return existsSync(stateFile) ? JSON.parse(readFileSync(stateFile, 'utf8')) : undefined;
}

/** Picks ports and a data directory the first time, and starts nothing. */
export async function planDevServers(): Promise<DevServers> {
  const existing = findDevServers();
  if (existing) return existing;
  const runtime = await devRuntime();
  // Under root, Postgres runs as a user who may be unable to enter the checkout.
  const parent = isRoot ? cacheDirectory : dirname(stateFile);
  for (const directory of [parent, dirname(stateFile)]) mkdirSync(directory, { recursive: true });
  const servers = {
    runtime,
    directory: readableTemporaryDirectory(join(parent, 'servers-')),
    ports: {
      kafka: await freePort(),
      controller: await freePort(),
      postgres: await freePort(),
      redis: await freePort(),
    },
  };
  writeFileSync(stateFile, JSON.stringify(servers, null, 2));
  return servers;
}

function compose({ directory, ports }: DevServers, ...args: string[]) {
  const project = `pin-stream-${basename(directory).toLowerCase()}`;
  const published = Object.fromEntries(serviceNames.map((name) => [`${name.toUpperCase()}_PORT`, `${ports[name]}`]));
  return run('docker', ['compose', '-p', project, ...args], { cwd: checkout, env: { ...process.env, ...published } });
}

function native({ directory, ports }: DevServers, name: ServiceName) {
  const options = { port: ports[name], controllerPort: ports.controller, longLived: true };
  return nativeService(name, join(directory, name), options);
}

export async function up(servers: DevServers, names: readonly ServiceName[]): Promise<void> {
  if (servers.runtime === 'container') await compose(servers, 'up', '--detach', '--wait', ...names);
  else await Promise.all(names.map((name) => native(servers, name).start()));
}

export async function down(servers: DevServers, names: readonly ServiceName[]): Promise<void> {
  if (servers.runtime === 'container') await compose(servers, 'stop', ...names);
  else await Promise.all(names.map((name) => native(servers, name).stop()));
}

/** Keeps the ports, so that addresses already exported stay right. */
export async function reset(servers: DevServers): Promise<void> {
  if (servers.runtime === 'container') await compose(servers, 'down', '--volumes');
  else await Promise.all(serviceNames.map((name) => native(servers, name).remove()));
  rmSync(servers.directory, { recursive: true, force: true });
}
