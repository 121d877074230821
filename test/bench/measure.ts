import type { Rig } from '../../tools/load/rig.ts';
import type { Scratch } from '../../tools/load/scratch.ts';
import { runDuplicates, runFresh } from './backlog.ts';
import type { Bench, Contender } from './bench.ts';
import { runEnrich } from './enrich.ts';
import { runFloor, takeRows, type FloorRows } from './floor.ts';
import { runBlock } from './growth/block.ts';
import { GROWTH, GROWTH_ROWS, growthPhase, runGrowth, type GrowthPhase } from './growth/cases.ts';
import { DEAD_SIZES, runUnderSnapshot, SNAPSHOT_ROWS } from './growth/snapshot.ts';
import { produceInput } from './input.ts';
import { countingLink } from './link.ts';
import { runPeer, type Peer } from './peers/run.ts';
import { springJar } from './peers/spring.ts';
import type { Trips } from './round-trips.ts';
import { runIdle, runLatency } from './steady.ts';
import type { CpuSeconds } from './usage.ts';

export const ROWS = [
  'accounts',
  'tuned',
  'usual',
  'delayed',
  'trips',
  'transfers',
  'repeats',
  'mirror',
  'plain-mirror',
  'baseline',
  'floor',
  'identity-trips',
  'duplicates',
  'latency',
  'peak-latency',
  'scale',
  'memory',
  'idle',
  'enrich',
  ...GROWTH_ROWS,
  ...SNAPSHOT_ROWS,
  'block',
] as const;
export type RowName = (typeof ROWS)[number];

export interface Plan {
  readonly rows: readonly RowName[];
  readonly events: number;
  readonly runs: number;
  readonly largeRuns: number;
  /** The length of a latency run after its warm-up. An idle period is half as long again. */
  readonly seconds: number;
  /** The commit that some rows compare with. Without one, only this checkout's side of them runs. */
  readonly against?: string;
}

export type Phase =
  | Peer
  | 'worker'
  | 'worker, counted'
  | 'duplicates'
  | 'earlier duplicates'
  | 'baseline'
  | 'floor'
  | 'large'
  | 'block'
  | GrowthPhase
  | `${Contender} at ${number}×`;

export interface Run {
  readonly phase: Phase;
  readonly events: number;
  readonly seconds: number;
  readonly perSecond: number;
  readonly cpu: CpuSeconds;
  readonly megabytes?: number;
  /** The rate that a latency run was to send at; `perSecond` is what it did. */
  readonly asked?: number;
  readonly p50?: number;
  readonly p99?: number;
  /** How long each block took to reach the gateway. */
  readonly blockSeconds?: readonly number[];
  readonly trips?: Trips;
  /** What the proxy added to a round trip, on average. */
  readonly addedMs?: number;
  /** What Postgres then spent on the worker in each second. */
  readonly postgresMs?: number;
  readonly outgoing: number;
  readonly digest?: string;
}

export const BASELINE_EVENTS = 15_000;
/** The usual Spring worker's warm-up, and its backlog too. */
const USUAL_EVENTS = 20_000;
export const LARGE_FACTOR = 10;

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[Math.floor((sorted.length - 1) / 2)]! + sorted[Math.floor(sorted.length / 2)]!) / 2;
}

export const medianOf = (
  runs: readonly Run[],
  phase: Phase,
  figure: 'perSecond' | 'megabytes' | 'p99' | 'postgresMs',
) => median(runs.filter((run) => run.phase === phase).map((run) => run[figure]!));

/** Makes the runs that the plan's rows need. The contenders take turns, so that a slow spell of the machine hits all. */
export async function measure(bench: Bench, scratch: Scratch, plan: Plan, onRun: (run: Run) => void) {
  const wants = (...rows: RowName[]) => rows.some((row) => plan.rows.includes(row));
  const produceIf = (wanted: boolean, events: number) => (wanted ? produceInput(scratch, bench.config, events) : null);
  const runs: Run[] = [];
  const keep = (phase: Phase, figures: Omit<Run, 'phase'>) => onRun(runs[runs.push({ phase, ...figures }) - 1]!);

  const peer = async (name: Peer, warmUp = plan.events, events = 2 * plan.events) =>
    keep(name, await runPeer(bench, name, warmUp, events));
  if (wants('tuned', 'usual', 'delayed')) await springJar();
  for (let round = 0; round < plan.runs; round++) {
    if (wants('accounts', 'tuned', 'usual', 'mirror', 'plain-mirror')) await peer('accounts');
    if (wants('mirror')) await peer('mirror');
    if (wants('plain-mirror')) await peer('plain mirror');
    if (wants('tuned')) await peer('tuned Spring');
    if (wants('usual')) await peer('usual Spring', USUAL_EVENTS, USUAL_EVENTS);
    if (wants('delayed')) for (const name of ['accounts, delayed', 'Spring, delayed'] as const) await peer(name);
    for (const job of (['transfers', 'repeats'] as const).filter((row) => wants(row))) {
      await peer(job);
      if (plan.against) await peer(`earlier ${job}`);
    }
  }
  for (let round = 0; wants('trips') && round < plan.largeRuns; round++) await peer('accounts, counted');

  const prefix = await produceIf(wants('baseline', 'latency', 'peak-latency'), Math.min(plan.events, BASELINE_EVENTS));
  const wantsWorker = wants('baseline', 'floor', 'duplicates', 'scale', 'memory');
  const input = await produceIf(wantsWorker || wants('identity-trips'), plan.events);
  // This warms the broker up, and leaves the digest that the baseline must match.
  if (prefix) await bench.withRig(prefix, (rig) => runFresh(bench, rig, 'worker', prefix));

  let rows: FloorRows | undefined;
  for (let round = 0; round < plan.runs; round++) {
    if (input && wantsWorker) {
      await bench.withRig(input, async (rig) => {
        keep('worker', await runFresh(bench, rig, 'worker', input));
        if (wants('duplicates')) keep('duplicates', await runDuplicates(bench, rig, 'worker', input));
        if (wants('floor')) rows ??= await takeRows(rig);
      });
    }
    if (input && wants('duplicates') && plan.against) {
      const twice = (rig: Rig) =>
        runFresh(bench, rig, 'earlier', input).then(() => runDuplicates(bench, rig, 'earlier', input));
      keep('earlier duplicates', await bench.withRig(input, twice, 'earlier'));
    }
    if (prefix) keep('baseline', await bench.withRig(prefix, (rig) => runFresh(bench, rig, 'baseline', prefix)));
    if (rows) keep('floor', await bench.withRig(input!, (rig) => runFloor(rig, rows!, plan.events)));
  }
  rows = undefined;

  for (let round = 0; input && wants('identity-trips') && round < plan.largeRuns; round++) {
    const counted = async (rig: Rig) =>
      runFresh(bench, rig, 'worker', input, await countingLink(rig, /\bidentity"?\./));
    keep('worker, counted', await bench.withRig(input, counted));
  }

  const latency = async (contender: Contender, factor: number) => {
    const rate = factor * medianOf(runs, 'baseline', 'perSecond');
    const figures = await bench.withRig(undefined, (rig) => runLatency(bench, rig, contender, rate, plan.seconds));
    keep(`${contender} at ${factor}×`, figures);
  };
  for (let round = 0; round < plan.runs; round++) {
    if (wants('latency')) for (const contender of ['worker', 'baseline'] as const) await latency(contender, 0.5);
    if (wants('peak-latency')) await latency('worker', 3);
  }

  const idle = wants('idle')
    ? await bench.withRig(undefined, (rig) => runIdle(bench, rig, plan.runs, plan.seconds * 1.5))
    : [];

  const large = await produceIf(wants('scale'), plan.events * LARGE_FACTOR);
  for (let round = 0; large && round < plan.largeRuns; round++)
    keep('large', await bench.withRig(large, (rig) => runFresh(bench, rig, 'worker', large)));

  for (let round = 0; round < plan.largeRuns; round++) {
    for (const row of GROWTH_ROWS.filter((each) => wants(each)))
      for (const size of GROWTH[row].sizes)
        keep(growthPhase(row, size), await runGrowth(bench, row, size, plan.events));
    for (const row of SNAPSHOT_ROWS.filter((each) => wants(each)))
      for (const size of DEAD_SIZES) keep(`${size} ${row}`, await runUnderSnapshot(bench, row, size));
    if (wants('block')) keep('block', await runBlock(bench));
  }

  const enrich = { 1: [] as number[], 64: [] as number[] };
  for (let round = 0; wants('enrich') && round < plan.runs; round++)
    for (const calls of [1, 64] as const) enrich[calls].push(await bench.withScratch((own) => runEnrich(own, calls)));
  return { runs, idle, enrich };
}
