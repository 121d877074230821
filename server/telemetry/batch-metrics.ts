import { Counter, Histogram, type Registry } from 'prom-client';
import { isTimerRecord } from '../../core/record.ts';
import type { BatchReport } from '../../topology/report.ts';
import { boundedLabel } from './bounded-label.ts';

/** What committed batches add up to. A batch is tallied first, since a labelled increment costs far more than a map's. */
export function batchMetrics(registry: Registry): (batch: BatchReport) => void {
  const registers = [registry];
  const counter = (name: string, help: string, ...labels: string[]) =>
    new Counter({ name, help, labelNames: ['topology', ...labels], registers });
  const events = counter('pin_stream_events_total', 'Committed outcomes of events', 'outcome');
  const warnings = counter('pin_stream_warnings_total', 'Oddities in events that were no failure', 'warning');
  const published = counter('pin_stream_published_events_total', 'Events put in the outbox, dead letters aside');
  const fired = counter('pin_stream_fired_timers_total', 'Timers that have fired');
  const sizes = new Histogram({
    name: 'pin_stream_batch_size',
    help: 'Events in a committed batch',
    labelNames: ['topology'],
    buckets: [1, 10, 50, 100, 250, 500, 1000, 2500, 10_000],
    registers,
  });
  const stageTimes = new Histogram({
    name: 'pin_stream_stage_duration_seconds',
    help: 'Time that a committed batch spent in each stage',
    labelNames: ['topology', 'stage'],
    buckets: [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30],
    registers,
  });
  const [outcomeLabel, warningLabel] = [boundedLabel(), boundedLabel()];

  return ({ topology, results, stages }) => {
    const [byOutcome, byWarning] = [new Map<string, number>(), new Map<string, number>()];
    let [outgoing, timers] = [0, 0];
    for (const result of results) {
      tally(byOutcome, result.outcome);
      for (const warning of result.warnings) tally(byWarning, warning);
      outgoing += result.published;
      if (isTimerRecord(result.record) && !result.retried) timers++;
    }
    for (const [outcome, count] of byOutcome) events.inc({ topology, outcome: outcomeLabel(outcome) }, count);
    for (const [warning, count] of byWarning) warnings.inc({ topology, warning: warningLabel(warning) }, count);
    published.inc({ topology }, outgoing);
    fired.inc({ topology }, timers);
    sizes.observe({ topology }, results.length);
    for (const { stage, duration } of stages) stageTimes.observe({ topology, stage }, duration / 1000);
  };
}

function tally(counts: Map<string, number>, name: string): void {
  counts.set(name, (counts.get(name) ?? 0) + 1);
}
