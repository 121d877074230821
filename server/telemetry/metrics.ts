import { Gauge, Registry } from 'prom-client';
import type { Logger } from '../../core/logger.ts';
import { copyOf } from '../../core/record.ts';
import type { Engine } from '../../runtime/engine.ts';
import type { BatchReport, EventResult } from '../../topology/report.ts';
import type { Worker } from '../../runtime/worker.ts';
import { backlogMetrics } from './backlog-metrics.ts';
import { batchMetrics } from './batch-metrics.ts';
import { PROBE_LIMIT_MS, type Probes } from './probes.ts';
import { sharedWithTimeout } from './shared-with-timeout.ts';
import { partitionMetrics, processMetrics, serverMetrics } from './worker-metrics.ts';

export const METRICS_CONTENT_TYPE = Registry.PROMETHEUS_CONTENT_TYPE;

/** Longer than a probe takes to give up, and well within Prometheus's default of 10 s. */
const READ_LIMIT_MS = PROBE_LIMIT_MS + 1000;

/** Starts counting, and returns the function that scrapes. */
export function startMetrics(worker: Worker, probes: Probes): () => Promise<string> {
  const { engine } = worker;
  const registry = new Registry();
  engine.processor.reports$.subscribe(batchMetrics(registry));
  partitionMetrics(registry, worker);
  serverMetrics(registry, worker, probes);
  backlogMetrics(registry, engine);
  processMetrics(registry);
  engine.processor.reports$.subscribe(topologyMetrics(registry, engine));
  return scraper(registry, engine.logger);
}

const withPlainRecord = (result: EventResult): EventResult => ({ ...result, record: copyOf(result.record) });

/** A fault in a topology's own metrics must not end the worker. */
function topologyMetrics(registry: Registry, { config, database, logger }: Engine): (batch: BatchReport) => void {
  const counters = new Map(
    [...config.topologies, ...config.overtakers].map(({ name, declaration }) => [
      name,
      declaration.metrics?.(registry, database),
    ]),
  );
  return (batch) => {
    try {
      counters.get(batch.topology)?.({ ...batch, results: batch.results.map(withPlainRecord) });
    } catch (err) {
      logger.error({ topology: batch.topology, err }, "a topology's metrics threw");
    }
  };
}

/** Reads each metric on its own, and leaves out those that fail or hang: an outage is when the rest matter most. */
function scraper(registry: Registry, logger: Logger): () => Promise<string> {
  const readers = new Map<string, () => Promise<string>>();
  const read = (name: string) => {
    const reader = readers.get(name) ?? sharedWithTimeout(READ_LIMIT_MS, () => registry.getSingleMetricAsString(name));
    readers.set(name, reader);
    return reader();
  };
  const summary = new Registry();
  const unreadable = new Gauge({
    name: 'pin_stream_unreadable_metrics',
    help: 'Metrics that this scrape could not read, and left out',
    registers: [summary],
  });
  let failing = new Set<string>();

  return async () => {
    const failed = new Set<string>();
    const texts = await Promise.all(
      registry.getMetricsAsArray().map(({ name }) =>
        read(name).catch((err: unknown) => {
          if (!failing.has(name)) logger.warn({ metric: name, err }, 'cannot read a metric');
          failed.add(name);
          return [];
        }),
      ),
    );
    failing = failed;
    unreadable.set(failed.size);
    return [...texts.flat(), await summary.metrics()].join('\n\n');
  };
}
