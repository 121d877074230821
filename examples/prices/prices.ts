import { apply, decode, dedupe, enrich, pipeline, table, topology } from '@pin/stream';
import { z } from 'zod';

const LineOrdered = z.object({ lineId: z.string(), sku: z.string(), quantity: z.int32().positive() });
const Price = z.object({ cents: z.int32() });

const sql = 'CREATE TABLE order_lines (id text PRIMARY KEY, cents integer NOT NULL)';
const lines = table({ name: 'order_lines', key: 'id', columns: { id: 'text', cents: 'integer' } });

/** Null if the service does not know the product. Any other failure throws, which pauses the partition. */
async function priceOf(service: string, sku: string, signal: AbortSignal) {
  const response = await fetch(`${service}/prices/${encodeURIComponent(sku)}`, { signal });
  const body = await response.text();
  if (response.status === 404) return null;
  if (!response.ok) throw new Error(`The price service answered ${response.status}`);
  return Price.parse(JSON.parse(body));
}

export default topology({
  name: 'prices',
  group: 'shop-prices',
  deadLetterTopic: 'shop.lines-dlq.v1',
  migrations: { name: 'prices', steps: [{ sql }] },
  options: { service: z.url().default('http://127.0.0.1:8080'), calls: z.int().positive().default(16) },
  pipelines: ({ service, calls }) => [
    pipeline('shop.lines.v1', { state: lines }, (records$) =>
      records$.pipe(
        decode(LineOrdered, { key: ({ lineId }) => lineId }),
        enrich(async ({ payload }, { signal }) => ({ price: await priceOf(service, payload.sku, signal) }), {
          concurrency: calls,
          timeout: '5s',
        }),
        dedupe(),
        apply(({ payload: { lineId, quantity }, price }) =>
          price
            ? { outcome: 'priced', state: { id: lineId, cents: price.cents * quantity } }
            : { reject: 'UNKNOWN_PRODUCT', reason: 'The price service does not know the product.' },
        ),
      ),
    ),
  ],
});
