import { afterTest } from '../support/after-test.ts';
import { sourceOfExample } from '../support/example.ts';
import { createDeployment } from '../support/deployment.ts';
import { eventBuilder } from '../support/events.ts';
import { startPriceService } from '../support/price-service.ts';
import { linesOf } from '../support/scene.ts';
import { get } from '../support/tally.ts';
import { until } from '../support/until.ts';

/** The service stays down for this many tries of each partition. */
const TRIES = Number(process.env.OUTAGE_TRIES ?? 4);
const ordered = eventBuilder('shop.lines.v1', 'LineOrdered', { sku: 'kettle' });

test('G4: while the price service is down nothing is dead-lettered, status names the cause, and the backlog drains in order', async () => {
  const service = await startPriceService();
  const config = { module: sourceOfExample('prices/prices.ts'), topologies: { prices: { service: service.url } } };
  const deployment = await createDeployment({ partitions: 2, config });
  afterTest(
    () => service.stop(),
    () => deployment.close(),
  );
  const send = (from: number, to: number) =>
    deployment.produce(
      [0, 1].flatMap((partition) =>
        Array.from({ length: to - from }, (_, n) => ({
          ...ordered({ lineId: `L-${partition}`, quantity: from + n }),
          partition,
        })),
      ),
    );
  const worker = deployment.startWorker();
  await send(1, 11);
  await deployment.consumed();

  service.stop();
  await send(11, 201);
  await until('the retries', () => linesOf(worker, 'partition paused').length >= 2 * TRIES, { timeout: 150_000 });
  expect((await deployment.cli(['status'])).stdout).toMatch(
    /prices has paused 2 partitions: enrich\(\) failed: .*ECONNREFUSED/,
  );
  expect((await get(worker, '/metrics')).text).toMatch(/pin_stream_paused\{.*reason="outage"\} 1/);

  await service.start();
  await deployment.consumed();
  const offsets = worker.logs
    .filter(({ outcome, partition }) => outcome === 'priced' && partition === 0)
    .map(({ offset }) => offset);
  expect(offsets).toEqual(Array.from({ length: 200 }, (_, offset) => offset));
  expect(await deployment.db.rows('SELECT cents FROM order_lines')).toEqual([{ cents: 398_000 }, { cents: 398_000 }]);
  expect(await deployment.db.count('pin_stream.dead_letters')).toBe(0);
  expect((await deployment.cli(['status'])).stdout).not.toContain('paused');
});
