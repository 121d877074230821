import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, globSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { digest } from '../../../core/digest.ts';
import type { Rig } from '../../../tools/load/rig.ts';
import { cached, java, maven } from '../../services/programs.ts';

const SOURCES = join(import.meta.dirname, 'spring');

/** Built once for each state of its sources. */
export async function springJar(): Promise<string> {
  const files = globSync('**/*.{java,xml,sql,properties}', { cwd: SOURCES }).sort();
  const state = digest(Buffer.concat(files.map((file) => readFileSync(join(SOURCES, file))))).slice(0, 8);
  const built = await cached(`spring-peer-${state}`, (directory) => {
    cpSync(SOURCES, directory, { recursive: true });
    return maven('-f', join(directory, 'pom.xml'), 'package');
  });
  return join(built, 'target/peer-1.jar');
}

export async function startSpring({ scratch, databaseUrl, rename }: Rig, profile: 'tuned' | 'usual') {
  const { host, pathname, username, password } = new URL(databaseUrl);
  const settings = {
    'spring.profiles.active': profile,
    'spring.kafka.bootstrap-servers': scratch.servers.brokers,
    'spring.datasource.url': `jdbc:postgresql://${host}${pathname}`,
    'spring.datasource.username': username,
    'spring.datasource.password': password,
    'peer.in': rename('in'),
    'peer.out': rename('out'),
    'peer.group': rename('accounts'),
  };
  const flags = Object.entries(settings).map(([name, value]) => `--${name}=${value}`);
  const child = spawn(await java(), ['-Xmx512m', '-jar', await springJar(), ...flags], {
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  let isStopping = false;
  // Its relay fails, at length, when its pool is closed under it.
  for (const output of [child.stdout, child.stderr])
    output.on('data', (text) => isStopping || process.stderr.write(text));
  const exited = once(child, 'exit');
  return {
    pid: child.pid,
    async checkAlive() {
      if ((child.exitCode ?? child.signalCode) !== null) throw new Error(`The ${profile} Spring worker has ended`);
    },
    async stop() {
      isStopping = true;
      child.kill();
      await exited;
    },
  };
}
