// Gives the test run its servers. `TEST_SERVERS` chooses which:
//   unset  fresh ones on free ports, and `dist` is built
//   dev    those of `./dev up`, and the CLI runs from source
//   none   no servers, for unit tests, and the CLI runs from source
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { findDevServers } from './dev-servers.ts';
import { checkout, run } from './host.ts';
import { probes } from './probes.ts';
import { testRuntime } from './runtime.ts';
import { type Service, serviceNames, urlOf, variables } from './service.ts';
import { startService } from './start.ts';

export const started: Service[] = [];

// Tests must never reach the caller's own servers, or run with the caller's settings.
const workerSetting = /^(DATABASE_|KAFKA_|REDIS_|OTEL_|PG|HTTP_(HOST|PORT)$|ADMIN_TOKEN$|LOG_LEVEL$)/;

async function build(): Promise<void> {
  rmSync(join(checkout, 'dist'), { recursive: true, force: true });
  await run('npm', ['run', '--silent', 'build'], { cwd: checkout });
}

async function useFreshServers(): Promise<void> {
  process.env.SERVER_RUNTIME = await testRuntime();
  const starts = serviceNames.map(async (name) => {
    const service = await startService(name);
    started.push(service);
    process.env[variables[name]] = service.url;
  });
  await Promise.all([build(), ...starts]);
}

async function useDevServers(): Promise<void> {
  const servers = findDevServers();
  if (!servers) throw new Error('TEST_SERVERS=dev needs ./dev up');
  process.env.SERVER_RUNTIME ??= servers.runtime;
  for (const name of serviceNames) {
    await probes[name](servers.ports[name]).catch((cause) => {
      throw new Error(`${name} does not answer: run ./dev up`, { cause });
    });
    process.env[variables[name]] = urlOf(name, servers.ports[name]);
  }
}

export default async function setup(): Promise<void> {
  for (const name of Object.keys(process.env)) if (workerSetting.test(name)) delete process.env[name];
  const mode = process.env.TEST_SERVERS;
  if (!mode) await useFreshServers();
  else if (mode === 'dev') await useDevServers();
  else if (mode !== 'none') throw new Error(`TEST_SERVERS must be dev, none or unset, not ${mode}`);
}
