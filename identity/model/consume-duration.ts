import { Histogram, type Registry } from 'prom-client';
import type { BatchReport } from '../../index.ts';

/** A histogram with one observation for each event: the time from the start of its batch to the commit. */
export function consumeDuration(name: string, registry: Registry): (batch: BatchReport) => void {
  const histogram = new Histogram({
    name,
    help: "Milliseconds from the start of an event's batch to its commit",
    buckets: [5, 10, 25, 50, 100, 250, 500, 1000, 2500, 10_000, 60_000],
    registers: [registry],
  });
  return ({ results, stages }) => {
    const milliseconds = stages.reduce((sum, { duration }) => sum + duration, 0);
    for (let left = results.length; left > 0; left--) histogram.observe(milliseconds);
  };
}
