import { join } from 'node:path';
import type { RunningCli } from '../support/cli.ts';
import type { Deployment } from '../support/deployment.ts';
import type { Exit } from './history.ts';

const WORKERS = 3;

/** The worker processes, and how each of them ended. */
export class Crew {
  readonly exits: Exit[] = [];
  /** How often each outcome was logged. */
  readonly outcomes: Record<string, number> = {};
  readonly #deployment: Deployment;
  readonly #script: string;
  /** Running, and under no fault. */
  readonly #healthy = new Set<RunningCli>();
  readonly #asked = new Map<RunningCli, Exit['asked']>();
  readonly #linesRead = new Map<RunningCli, number>();
  #dismissed = false;

  constructor(deployment: Deployment, script: string) {
    this.#deployment = deployment;
    this.#script = script;
    for (let count = 0; count < WORKERS; count++) this.#hire();
  }

  async started(): Promise<void> {
    await Promise.all([...this.#healthy].map((worker) => worker.waitForLog('worker started')));
  }

  /** The healthy workers that have committed a batch since the last call. */
  busy(): RunningCli[] {
    return [...this.#healthy].filter((worker) => this.#countOutcomes(worker) > 0);
  }

  /** How many outcomes have been counted, with those of records that were read again. */
  get handled(): number {
    return Object.values(this.outcomes).reduce((sum, count) => sum + count, 0);
  }

  async freeze(worker: RunningCli, during: Promise<void>): Promise<void> {
    this.#healthy.delete(worker);
    worker.signal('SIGSTOP');
    await during;
    worker.signal('SIGCONT');
    if (worker.isRunning()) this.#healthy.add(worker);
  }

  async replace(worker: RunningCli, signal: NonNullable<Exit['asked']>): Promise<void> {
    await this.#end(worker, signal);
    this.#hire();
  }

  lastErrors(): string[] {
    return [...this.#healthy].flatMap(({ logs }) => {
      const line = logs.findLast(({ level }) => level === 'error');
      return line ? [JSON.stringify(line)] : [];
    });
  }

  /** Stops them all for good. */
  async dismiss(): Promise<void> {
    this.#dismissed = true;
    const stop = (worker: RunningCli) =>
      // A process that is still loading has no signal handler yet.
      worker.waitForLog('worker started').then(
        () => this.#end(worker, 'SIGTERM'),
        () => worker.kill(),
      );
    await Promise.all([...this.#healthy].map(stop));
  }

  async #end(worker: RunningCli, signal: NonNullable<Exit['asked']>): Promise<void> {
    this.#healthy.delete(worker);
    this.#asked.set(worker, signal);
    worker.signal(signal);
    const overdue = setTimeout(() => void worker.kill(), 60_000);
    await worker.exited;
    clearTimeout(overdue);
  }

  /** Returns how many are new. */
  #countOutcomes(worker: RunningCli): number {
    const fresh = worker.logs.slice(this.#linesRead.get(worker)).filter(({ outcome }) => outcome);
    this.#linesRead.set(worker, worker.logs.length);
    for (const { outcome } of fresh) this.outcomes[outcome] = (this.outcomes[outcome] ?? 0) + 1;
    return fresh.length;
  }

  #hire(): void {
    if (this.#dismissed) return;
    const env = { LOG_LEVEL: 'info', NODE_COMPILE_CACHE: join(this.#deployment.folder, 'compiled') };
    const worker = this.#deployment.startWorker([], { script: this.#script, env });
    this.#healthy.add(worker);
    void worker.exited.then(({ code, signal, stderr }) => {
      this.#healthy.delete(worker);
      this.#countOutcomes(worker);
      this.exits.push({ asked: this.#asked.get(worker), code, signal, lastWords: stderr.slice(-1500) });
    });
  }
}
