import { stringify } from 'yaml';
import type { Config } from '../topology/config/config.ts';
import { linesOf } from '../core/text.ts';
import type { Trial } from './trial.ts';

export type Rows = readonly Readonly<Record<string, string | number>>[];

export const figure = (value: number) => value.toLocaleString('en', { maximumFractionDigits: value < 100 ? 1 : 0 });

/** A run's findings under their names, for the terminal and the report alike. */
export function findings(trial: Trial): [name: string, text: string][] {
  const { records, seconds, recordsPerSecond, workers, rate, latency, outgoing, faults } = trial;
  const pace = rate === undefined ? 'from a backlog' : `sent at ${figure(rate)} a second`;
  const knobs = trial.maxEvents ? `, batch.maxEvents ${trial.maxEvents}, concurrency ${trial.concurrency}` : '';
  const percentiles = (['p50', 'p95', 'p99', 'max'] as const).map(
    (name) => `${name} ${figure(latency?.[name] ?? 0)} ms`,
  );
  const origin = rate === undefined ? 'from the start of the run; --rate measures it from produce' : 'from produce';
  const unversioned = outgoing.arrived - outgoing.versioned;
  const order = unversioned > 0 ? `; ${figure(unversioned)} have no Version to check their order by` : ', in order';
  return [
    ['Run', `${figure(records)} records ${pace}, ${workers} ${workers === 1 ? 'worker' : 'workers'}${knobs}`],
    ['Throughput', `${figure(recordsPerSecond)} records a second, for ${figure(seconds)} s`],
    ['Latency', latency ? `${percentiles.join(', ')} (${origin})` : 'no outgoing event to measure it by'],
    ['Memory', `${figure(trial.peakMegabytes)} MB at most in one worker`],
    ['Bottleneck', trial.bottleneck],
    faults.length > 0
      ? ['FAILED', faults.join('; ')]
      : ['Verified', `every record has an outcome; all ${figure(outgoing.arrived)} outgoing events arrived${order}`],
  ];
}

export function outcomeRows({ outcomes }: Trial): Rows {
  return Object.entries(outcomes).map(([outcome, count]) => ({ RECORDS: count, OUTCOME: outcome }));
}

export function sweepRow({ maxEvents, concurrency, recordsPerSecond, peakMegabytes }: Trial) {
  return { BATCH: maxEvents ?? '', CONCURRENCY: concurrency ?? '', 'RECORDS/S': recordsPerSecond, MB: peakMegabytes };
}

export function summaryLines(trial: Trial): string[] {
  const lines = findings(trial).map(([name, text]) => `${name.padEnd(12)}${text}`);
  return [...linesOf([{ rows: outcomeRows(trial) }]), '', ...lines];
}

/** A config file: the runs as a comment, then the settings of the best. */
export function sweepLines(trials: readonly Trial[], { maxEvents, concurrency }: Trial, config: Config): string[] {
  const topologies = config.topologies.map(({ name }) => [name, { batch: { maxEvents }, concurrency }] as const);
  const yaml = stringify({ topologies: Object.fromEntries(topologies) });
  return [...linesOf([{ rows: trials.map(sweepRow) }]).map((line) => `# ${line}`), ...yaml.trimEnd().split('\n')];
}
