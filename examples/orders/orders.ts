import { apply, decode, dedupe, fanOut, int64, pipeline, table, topology, versionGuard } from '@pin/stream';
import { filter } from 'rxjs';
import { z } from 'zod';
import { explain, samples } from './operations.ts';

const order = { orderId: z.string(), version: int64 };
const events = {
  OrderPlaced: z.object({ ...order, cents: z.int32().positive() }),
  OrderPaid: z.object({ ...order, cents: z.int32() }),
};

const sql = 'CREATE TABLE orders (id text PRIMARY KEY, cents integer NOT NULL, status text NOT NULL, version bigint)';
const orders = table({
  name: 'orders',
  key: 'id',
  columns: { id: 'text', cents: 'integer', status: 'text', version: 'bigint' },
});

export default topology({
  name: 'orders',
  group: 'shop-orders',
  deadLetterTopic: 'shop.orders-dlq.v1',
  migrations: { name: 'orders', steps: [{ sql }] },
  mask: { keep: { 'shop.orders.v1': ['orderId'] } }, // The filter reads the id, so a masked dump must keep it.
  samples,
  explain,
  pipelines: [
    pipeline('shop.orders.v1', { state: orders }, (records$) =>
      records$.pipe(
        decode(events, { key: ({ orderId }) => orderId, version: ({ version }) => version }),
        filter(({ payload }) => !payload.orderId.startsWith('trial-')),
        dedupe(),
        versionGuard((stored) => stored?.version),
        apply(({ type, payload: { orderId: id, cents, version } }, stored) => {
          if (type === 'OrderPlaced') {
            if (stored) return { reject: 'ORDER_EXISTS', reason: 'The order was placed before.' };
            return { outcome: 'created', state: { id, cents, status: 'placed', version }, creates: `order:${id}` };
          }
          if (!stored) return { waitFor: `order:${id}`, code: 'ORDER_NOT_FOUND', reason: 'No such order was placed.' };
          if (cents !== stored.cents) return { reject: 'WRONG_AMOUNT', reason: 'The payment is not the total.' };
          const paid = { ...stored, status: 'paid', version };
          return { outcome: 'paid', state: paid, events: stored.status === 'paid' ? [] : [paid] };
        }),
        fanOut(['shop.shipments.v1'], ({ id }) => [
          { topic: 'shop.shipments.v1', key: id, type: 'ShipmentRequested', payload: { orderId: id } },
        ]),
      ),
    ),
  ],
});
