import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { until } from '../support/until.ts';
import { Daemon, type Launch } from './daemon.ts';
import { makeUnprivilegedDirectory, run, unprivileged } from './host.ts';
import { type BrokerOptions, prepareBroker } from './kafka-broker.ts';
import { isFree } from './ports.ts';
import { probes } from './probes.ts';
import { postgresProgram, redisServer } from './programs.ts';
import { type Service, type ServiceName, urlOf } from './service.ts';

/** A service that speaks `name`'s protocol, as a process in `directory`. It is not started yet. */
export function processService(name: ServiceName, directory: string, port: number, prepare: () => Promise<Launch>) {
  const daemon = new Daemon(directory);
  const { stop, kill, freeze, thaw, remove } = daemon;

  async function start() {
    if (!(await daemon.running())) {
      if (!(await isFree(port))) throw new Error(`Cannot start ${name}: another program has port ${port}`);
      await daemon.launch(await prepare());
    }
    const serves = () => probes[name](port).then(() => 'serving');
    const outcome = await until(
      `${name} to serve (see ${daemon.log})`,
      () => serves().catch(async (error) => ((await daemon.running()) ? Promise.reject(error) : 'ended')),
      { timeout: 150_000, interval: 250 },
    );
    if (outcome === 'ended')
      throw new Error(`${name} did not start:\n${readFileSync(daemon.log, 'utf8').slice(-3000)}`);
  }

  return { url: urlOf(name, port), port, start, stop, kill, freeze, thaw, remove } satisfies Service;
}

export const postgresSettings = ['max_connections=300', 'shared_buffers=256MB', 'max_wal_size=4GB'];

export async function preparePostgres(directory: string, port: number, version?: number): Promise<Launch> {
  const data = join(directory, 'data');
  if (!existsSync(join(data, 'PG_VERSION'))) {
    makeUnprivilegedDirectory(data);
    const locale = process.platform === 'darwin' ? 'en_US.UTF-8' : 'C.UTF-8';
    const args = ['-D', data, '-U', 'postgres', '--auth=trust', '--encoding=UTF8', `--locale=${locale}`, '--no-sync'];
    await run(await postgresProgram('initdb', version), args, { cwd: directory, ...unprivileged });
  }
  const settings = [...postgresSettings, `port=${port}`, 'listen_addresses=127.0.0.1', 'unix_socket_directories='];
  return {
    program: await postgresProgram('postgres', version),
    args: ['-D', data, ...settings.flatMap((setting) => ['-c', setting])],
    stopSignal: 'SIGINT',
    discardSignal: 'SIGQUIT',
    ...unprivileged,
  };
}

async function prepareRedis(_directory: string, port: number): Promise<Launch> {
  const args = ['--bind', '127.0.0.1', '--port', String(port)];
  return { program: await redisServer(), args, stopSignal: 'SIGTERM', discardSignal: 'SIGKILL' };
}

/** Options other than `port` matter only to Kafka. */
export function nativeService(name: ServiceName, directory: string, options: BrokerOptions): Service {
  const prepare = {
    kafka: () => prepareBroker(directory, options),
    postgres: () => preparePostgres(directory, options.port),
    redis: () => prepareRedis(directory, options.port),
  };
  return processService(name, directory, options.port, prepare[name]);
}
