import { Counter, Gauge, type Registry } from 'prom-client';

export type Sample = readonly [labels: Record<string, string | number>, value: number];

/**
 * Registers a metric that is read afresh at each scrape, and so costs nothing in between. Samples with equal labels
 * add up. A name that ends in `_total` makes a counter.
 */
export function scraped(
  registry: Registry,
  { labels = [], ...naming }: { name: string; help: string; labels?: readonly string[] },
  read: () => readonly Sample[] | Promise<readonly Sample[]>,
): void {
  const metric: Counter | Gauge = new (naming.name.endsWith('_total') ? Counter : Gauge)({
    ...naming,
    labelNames: labels,
    registers: [registry],
    async collect() {
      const samples = await read();
      metric.reset();
      for (const [sampleLabels, value] of samples) metric.inc(sampleLabels, value);
    },
  });
}
