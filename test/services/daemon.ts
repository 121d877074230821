import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, existsSync, mkdirSync, openSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { until } from '../support/until.ts';
import { run } from './host.ts';

export interface Launch {
  program: string;
  args: string[];
  env?: Record<string, string>;
  uid?: number;
  gid?: number;
  /** Asks for a clean shutdown that does not wait for clients. */
  stopSignal: NodeJS.Signals;
  /** The quickest end that leaves nothing behind outside the directory. */
  discardSignal: NodeJS.Signals;
}

type PidFile = Pick<Launch, 'stopSignal' | 'discardSignal'> & { pid: number; startedAt: string };

/** Leaves out zombies, except those with threads left (`l`), which still hold their ports. */
async function processTable() {
  const env = { PATH: process.env.PATH, LC_ALL: 'C', TZ: 'UTC' };
  const lines = (await run('ps', ['-A', '-o', 'pid=,ppid=,stat=,lstart='], { env })).trim().split('\n');
  return lines
    .map((line) => line.trim().split(/\s+/))
    .filter(([, , state]) => !/^Z[^l]*$/.test(state!))
    .map(([pid, parent, , ...started]) => ({ pid: Number(pid), parent: Number(parent), startedAt: started.join(' ') }));
}

function send(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(pid, signal);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'ESRCH') throw error;
  }
}

/** A background process whose whole state is in one directory, so that a later process can control it too. */
export class Daemon {
  readonly directory: string;
  readonly log: string;
  readonly #pidFile: string;

  constructor(directory: string) {
    this.directory = directory;
    this.log = join(directory, 'server.log');
    this.#pidFile = join(directory, 'daemon.json');
  }

  async launch({ program, args, env, uid, gid, stopSignal, discardSignal }: Launch): Promise<void> {
    mkdirSync(this.directory, { recursive: true });
    const log = openSync(this.log, 'a');
    const child = spawn(program, args, {
      cwd: this.directory,
      env: { PATH: process.env.PATH, LC_ALL: 'C', ...env },
      stdio: ['ignore', log, log],
      detached: true,
      uid,
      gid,
    });
    closeSync(log);
    await once(child, 'spawn');
    child.unref();
    const startedAt = (await processTable()).find(({ pid }) => pid === child.pid)?.startedAt;
    writeFileSync(this.#pidFile, JSON.stringify({ pid: child.pid, startedAt, stopSignal, discardSignal }));
  }

  /** The start time tells our process from a stranger that has since been given its id. */
  async running(): Promise<PidFile | undefined> {
    if (!existsSync(this.#pidFile)) return undefined;
    const own: PidFile = JSON.parse(readFileSync(this.#pidFile, 'utf8'));
    return (await processTable()).some((row) => row.pid === own.pid && row.startedAt === own.startedAt)
      ? own
      : undefined;
  }

  freeze = async () => {
    await this.#signalFamily('SIGSTOP');
  };

  thaw = async () => {
    await this.#signalFamily('SIGCONT');
  };

  stop = () => this.#end('stopSignal');

  kill = async () => {
    await this.freeze();
    await this.#gone(await this.#signalFamily('SIGKILL'));
  };

  remove = async () => {
    await this.#end('discardSignal');
    rmSync(this.directory, { recursive: true, force: true });
  };

  async #end(how: 'stopSignal' | 'discardSignal'): Promise<void> {
    const own = await this.running();
    if (!own) return;
    const family = await this.#signalFamily('SIGCONT');
    send(own.pid, own[how]);
    await this.#gone(family);
  }

  /** Signals each child by its id, because Postgres gives every backend a process group of its own. */
  async #signalFamily(signal: NodeJS.Signals): Promise<number[]> {
    const own = await this.running();
    if (!own) return [];
    const children = async () => (await processTable()).filter((row) => row.parent === own.pid).map((row) => row.pid);
    // A frozen parent forks no more, so the list that follows is complete.
    if (signal === 'SIGSTOP') send(own.pid, signal);
    const family = [...(await children()), own.pid];
    for (const pid of family) send(pid, signal);
    return family;
  }

  async #gone(pids: number[]): Promise<void> {
    const ended = async () => !(await processTable()).some(({ pid }) => pids.includes(pid));
    await until(`the server in ${this.directory} to end`, ended);
  }
}
