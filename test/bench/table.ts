import { tableLines } from '../../core/text.ts';
import { CALL_MS } from './enrich.ts';
import { SNAPSHOTS } from './growth/block.ts';
import { GROWTH, GROWTH_ROWS, growthPhase, type GrowthRow } from './growth/cases.ts';
import { DEAD_SIZES, UNDER_SNAPSHOT, type SnapshotRow } from './growth/snapshot.ts';
import { DELAY_MS } from './link.ts';
import { LARGE_FACTOR, median, medianOf, type Phase, type Plan, type RowName, type Run } from './measure.ts';

interface Target {
  readonly measure: string;
  readonly value: number;
  readonly unit: string;
  readonly must: number;
  readonly aim: number;
}

export type Result = ReturnType<typeof judge>[number];

/** Latency under a lighter load than the row names is no result. */
const LEAST_SHARE_OF_RATE = 0.95;

const rounded = (value: number) => Number(value.toPrecision(3));
const micros = (seconds: number, events: number) => (seconds * 1e6) / events;
const whole = (value: number) => Math.round(value).toLocaleString('en');

/** An aim above its must means that more is better. */
export function judge(
  { rows, events, against = 'the commit of --against' }: Plan,
  runs: readonly Run[],
  idle: readonly number[],
  enrich: Record<1 | 64, number[]>,
) {
  const ratio = (phase: Phase, to: Phase) => medianOf(runs, phase, 'perSecond') / medianOf(runs, to, 'perSecond');
  const p99 = (phase: Phase) => {
    const offered = median(runs.filter((run) => run.phase === phase).map((run) => run.perSecond / run.asked!));
    return offered >= LEAST_SHARE_OF_RATE ? medianOf(runs, phase, 'p99') : NaN;
  };
  const target = (measure: string, value: number, unit: string, must: number, aim: number): Target => ({
    measure,
    value,
    unit,
    must,
    aim,
  });
  const trips = (job: string, phase: Phase) => {
    const counts = runs.flatMap((run) => (run.phase === phase ? run.trips!.ofBatches / run.trips!.batches : []));
    return target(`Round trips to Postgres for a batch of ${job}`, median(counts), '', 3, 1);
  };
  const earlier = (job: string, phase: 'transfers' | 'repeats' | 'duplicates') =>
    target(`${job}, against ${against}`, ratio(phase, `earlier ${phase}`), '×', 0.9, 1);
  const usual = p99('baseline at 0.5×');
  const phasesOf = (row: GrowthRow) => GROWTH[row].sizes.map((size) => growthPhase(row, size));
  const growth = (row: GrowthRow) => {
    const [small, large] = phasesOf(row) as [Phase, Phase];
    const worse = Math.max(
      ratio(small, large),
      medianOf(runs, large, 'megabytes') / medianOf(runs, small, 'megabytes'),
    );
    const sizes = GROWTH[row].sizes.toReversed().map(whole).join(' against ');
    return target(`${GROWTH[row].measure}, ${sizes}: the worse of time and memory`, worse, '×', 1.5, 1.1);
  };
  const underSnapshot = (row: SnapshotRow) => {
    const [small, large] = DEAD_SIZES.map((size) => medianOf(runs, `${size} ${row}`, 'postgresMs'));
    const sizes = DEAD_SIZES.toReversed().map(whole).join(' against ');
    return target(`${UNDER_SNAPSHOT[row].measure}, ${sizes}`, large! / small!, '×', 1.5, 1.1);
  };
  const blockShares = runs.flatMap(({ blockSeconds, seconds }) =>
    blockSeconds ? Math.max(...blockSeconds) / seconds : [],
  );
  const backlogs = [
    'accounts',
    'accounts, delayed',
    'transfers',
    'repeats',
    'mirror',
    'worker',
    'duplicates',
    'large',
    'block',
    ...GROWTH_ROWS.flatMap(phasesOf),
  ] as const;
  const peaks = backlogs.map((phase) => medianOf(runs, phase, 'megabytes') || 0);
  const memory = Math.max(...peaks);
  const costs = runs.filter(({ phase }) => phase === 'accounts').map((run) => micros(run.cpu.consumer, run.events));
  const scale = `Throughput at ${whole(events * LARGE_FACTOR)} events, against ${whole(events)}`;
  const targets: Record<RowName, Target> = {
    accounts: target("The peers' job: the worker's CPU for an event", median(costs), ' µs', 33, 22),
    tuned: target("The peers' job, against tuned Spring", ratio('accounts', 'tuned Spring'), '×', 1, 1.5),
    usual: target("The peers' job, against usual Spring", ratio('accounts', 'usual Spring'), '×', 16, 25),
    delayed: target(
      `The peers' job with ${DELAY_MS} ms each way to Postgres, against tuned Spring`,
      ratio('accounts, delayed', 'Spring, delayed'),
      '×',
      1,
      1.5,
    ),
    trips: trips("the peers' job", 'accounts, counted'),
    transfers: earlier('Transfers between 100 accounts', 'transfers'),
    repeats: earlier("Duplicates of the peers' job, without Redis", 'repeats'),
    mirror: target("A mirror of Debezium's records, against the peers' job", ratio('mirror', 'accounts'), '×', 1, 1.5),
    'plain-mirror': target(
      "A mirror of plain rows, against the peers' job",
      ratio('plain mirror', 'accounts'),
      '×',
      1,
      1.5,
    ),
    baseline: target('Throughput against the baseline', ratio('worker', 'baseline'), '×', 10, 20),
    floor: target('Throughput against the floor', ratio('worker', 'floor'), '', 0.33, 0.5),
    'identity-trips': trips('identity', 'worker, counted'),
    duplicates: earlier('Duplicates of identity, with Redis', 'duplicates'),
    latency: target("p99 at half the baseline's top rate, against its own", p99('worker at 0.5×') / usual, '', 1, 0.5),
    'peak-latency': target("p99 at 3× the baseline's top rate", p99('worker at 3×'), ' ms', 250, 100),
    scale: target(scale, ratio('large', 'worker'), '', 0.7, 0.9),
    memory: target("Worker's peak memory, at any backlog that ran", memory || NaN, ' MB', 300, 200),
    waiting: growth('waiting'),
    partitions: growth('partitions'),
    gzip: growth('gzip'),
    stored: growth('stored'),
    timers: underSnapshot('timers'),
    tombstones: underSnapshot('tombstones'),
    block: target(
      `A block behind ${whole(SNAPSHOTS)} snapshots, against their time`,
      median(blockShares),
      '',
      0.1,
      0.03,
    ),
    idle: target("Idle worker's CPU", median(idle), '%', 2, 0.5),
    enrich: target(
      `enrich at ${CALL_MS} ms a call: concurrency 64 against 1`,
      median(enrich[64]) / median(enrich[1]),
      '×',
      30,
      50,
    ),
  };
  return rows.map((row) => {
    const { measure, value, unit, must, aim } = targets[row];
    const meets = (limit: number) => (aim > must ? value >= limit : value <= limit);
    const reached = Number.isNaN(value + must) ? 'unknown' : meets(aim) ? 'aim' : meets(must) ? 'must' : 'neither';
    return { row, measure, value: rounded(value), unit: unit.trim(), must: rounded(must), aim: rounded(aim), reached };
  });
}

export function resultLines(results: readonly Result[]): string[] {
  return tableLines(
    ['MEASURE', 'RESULT', 'MUST', 'AIM', 'REACHED'],
    results.map(({ measure, value, unit, must, aim, reached }) => [
      measure,
      ...[value, must, aim].map((figure) => (Number.isNaN(figure) ? '-' : figure + unit.replace(/^[\wµ]/, ' $&'))),
      reached,
    ]),
  );
}

export function runLine({
  phase,
  events,
  seconds,
  perSecond,
  cpu,
  megabytes,
  asked,
  p50,
  p99,
  blockSeconds,
  trips,
  addedMs,
  postgresMs,
  outgoing,
  digest,
}: Run): string {
  const spent = Object.entries(cpu).filter(([, time]) => Number.isFinite(time));
  return [
    `${phase.padEnd(18)} ${whole(perSecond).padStart(7)}/s`,
    `${whole(events)} in ${seconds.toFixed(2)} s`,
    ...(p99 === undefined ? [] : [`asked for ${whole(asked!)}/s: p50 ${p50} ms, p99 ${p99} ms`]),
    ...(blockSeconds ? [`blocks took ${blockSeconds.join(' and ')} s`] : []),
    ...(trips
      ? [
          `${whole(trips.batches)} batches in ${whole(trips.ofBatches)} round trips, and ${whole(trips.ofOthers)} others`,
        ]
      : []),
    ...(addedMs ? [`${addedMs.toFixed(2)} ms added to a round trip`] : []),
    ...(postgresMs ? [`then ${postgresMs.toFixed(1)} ms of Postgres a second`] : []),
    ...(megabytes ? [`peak ${whole(megabytes)} MB`] : []),
    `CPU µs an event: ${spent.map(([name, time]) => `${name} ${micros(time, events).toFixed(1)}`).join(', ')}`,
    `${whole(outgoing)} out${digest ? `, state ${digest}` : ''}`,
  ].join(' | ');
}
