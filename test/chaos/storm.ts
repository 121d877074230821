import { setTimeout as sleep } from 'node:timers/promises';
import { APPLICATION_NAME } from '../../core/database.ts';
import { hash, Random } from '../../identity/samples/random.ts';
import type { Deployment } from '../support/deployment.ts';
import { until } from '../support/until.ts';
import { FAULTS, rounds, targetOf, type Fault, type Scene } from './faults.ts';
import type { Feeder } from './feeder.ts';

/** How long healthy servers may see no progress before the workers count as stalled. */
export const STALL_TIMEOUT = 90_000;
const QUIET_MS = 300;
const LARGEST_TOP_UP = 5000;
const OPEN_WRITES = 'SELECT FROM pg_stat_activity WHERE application_name = $1 AND backend_xid IS NOT NULL';

export interface Storm {
  seed: number;
  /** The least amounts. */
  events: number;
  faults: number;
  minutes: number;
  /** How many more records to send when the workers have run out. */
  topUp: number;
  deployment: Deployment;
  feeder: Feeder;
  scene: Omit<Scene, 'victim'>;
  onStrike(round: Fault[]): void;
}

/** Feeds the stream and strikes until every amount is reached, then heals. Resolves to the cause if the workers stall. */
export async function runStorm(storm: Storm): Promise<string | undefined> {
  const { seed, events, faults, feeder, scene } = storm;
  const [plan, timing] = [rounds(new Random(hash(seed, 202))), new Random(hash(seed, 203))];
  const endsAt = performance.now() + storm.minutes * 60_000;
  const healing: { target: string; healed: Promise<unknown> }[] = [];
  const healed = (...targets: string[]) =>
    Promise.all(healing.flatMap(({ target, healed }) => (targets.includes(target) ? [healed] : [])));

  try {
    while (healing.length < faults || performance.now() < endsAt) {
      const round = plan.next().value;
      // Work goes on without a worker or Redis, so their faults run on into later rounds.
      await healed('postgres', 'kafka', ...round.map(targetOf).filter((target) => target !== 'worker'));
      const earlier = feeder.asked;
      feeder.feedUpTo(events * Math.min(1, (healing.length + round.length) / faults));
      const [delay, choice] = [timing.below(30), timing.fraction()];
      const busy = await workInFlight(storm, earlier, delay).catch((error: Error) => error.message);
      if (typeof busy === 'string') return busy;

      const victim = busy[Math.floor(choice * busy.length)]!;
      for (const fault of round) {
        const healed = FAULTS[fault]({ ...scene, victim }, timing.fraction());
        // Its failure is reported where it is awaited.
        healed.catch(() => {});
        healing.push({ target: targetOf(fault), healed });
      }
      storm.onStrike(round);
    }
  } finally {
    await Promise.all(healing.map(({ healed }) => healed));
    await feeder.sent();
  }
}

/**
 * Resolves to the workers that have just committed a batch, at a moment when a further write is open in Postgres. They
 * first handle as many records as the `earlier` rounds sent, or the faults would be over before most of the work began.
 */
function workInFlight({ deployment, feeder, scene: { crew, db }, topUp }: Storm, earlier: number, delay: number) {
  crew.busy();
  let quietSince = performance.now();
  const look = async () => {
    const busy = crew.busy();
    if (busy.length > 0) {
      quietSince = performance.now();
      if (crew.handled < earlier) return false;
      await sleep(delay);
      return (await db.rows(OPEN_WRITES, [APPLICATION_NAME])).length > 0 && busy;
    }
    if (performance.now() - quietSince > QUIET_MS) {
      quietSince = performance.now();
      await deployment.consumed(0);
      feeder.feedUpTo(feeder.asked + topUp);
      // A fast machine may finish a small amount between two looks.
      topUp = Math.min(topUp * 2, LARGEST_TOP_UP);
      delay /= 2;
    }
    return false;
  };
  return until('work to be in flight', look, { timeout: STALL_TIMEOUT, interval: 5 });
}
