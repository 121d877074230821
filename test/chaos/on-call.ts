import { setTimeout as sleep } from 'node:timers/promises';
import type { Deployment } from '../support/deployment.ts';
import { ADMIN_HEADERS, SCRIPT, type Crew } from './crew.ts';
import type { Gap } from './history.ts';
import { journal } from './workloads/journal.ts';
import { meter } from './workloads/meter.ts';
import type { WorkloadService } from './workloads/service.ts';

export const OPEN_LETTERS = `pin_stream.dead_letters WHERE topology = '${journal.name}' AND status = 'open'`;
const OPEN_GAPS = `SELECT from_offset::int AS "from", to_offset::int AS "to" FROM pin_stream.gaps
  WHERE topology = '${meter.name}' AND NOT accepted`;

/**
 * What goes on beside the workers throughout, faults or not: letters are replayed once their cause is mended, and gaps
 * are accepted.
 */
export function startOnCall(deployment: Deployment, crew: Crew, service: WorkloadService) {
  const { db } = deployment;
  const gaps: Gap[] = [];
  let isOver = false;

  async function replayLetters(): Promise<void> {
    if ((await db.count(OPEN_LETTERS)) === 0) return;
    service.mend();
    const body = JSON.stringify({ topology: journal.name, code: 'HANDLER_FAILED' });
    const url = `${crew.healthy.at(-1)?.url}/console/api/replay`;
    await (await fetch(url, { method: 'POST', headers: ADMIN_HEADERS, body })).text();
  }

  async function acceptGaps(): Promise<void> {
    const reported = await db.rows(OPEN_GAPS);
    gaps.push(...reported);
    if (reported.length === 0) return;
    const { code, stdout } = await deployment.cli(['accept-gaps', meter.name, '--yes', '--json'], { script: SCRIPT });
    if (code === 0) gaps.push(...JSON.parse(stdout).gaps);
  }

  /** A fault may make any try fail. */
  async function every(milliseconds: number, job: () => Promise<unknown>): Promise<void> {
    for (; !isOver; await sleep(milliseconds)) await job().catch(() => {});
  }
  const jobs = Promise.all([every(2000, replayLetters), every(500, acceptGaps)]);
  return {
    /** Those that the workers or `accept-gaps` have reported. */
    gaps,
    async stop(): Promise<void> {
      isOver = true;
      await jobs;
    },
  };
}
