import { Counter, Gauge, type Registry } from 'prom-client';

export type Sample = readonly [labels: Record<string, string | number>, value: number];
type Read = () => number | readonly Sample[] | Promise<readonly Sample[]>;

/**
 * Returns the function that registers a metric which is read afresh at each scrape, and so costs nothing in between.
 * Samples with equal labels add up. A name that ends in `_total` makes a counter.
 */
export function scrapedIn(registry: Registry) {
  return (name: string, help: string, labelNames: readonly string[], read: Read): void => {
    const metric: Counter | Gauge = new (name.endsWith('_total') ? Counter : Gauge)({
      name,
      help,
      labelNames,
      registers: [registry],
      async collect() {
        const found = await read();
        metric.reset();
        if (typeof found === 'number') metric.inc(found);
        else for (const [labels, value] of found) metric.inc(labels, value);
      },
    });
  };
}
