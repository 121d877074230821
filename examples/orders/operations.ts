import type { Explain, Samples } from '@pin/stream';

export const samples: Samples = {
  *records({ seed, random }) {
    for (let number = 1; ; number++) {
      const order = { orderId: `S${seed}-${number}`, cents: 100 + random.below(9900) };
      const record = { topic: 'shop.orders.v1', key: order.orderId };
      yield { ...record, type: 'OrderPlaced', payload: { ...order, version: 1 } };
      if (random.chance(0.8)) yield { ...record, type: 'OrderPaid', payload: { ...order, version: 2 } };
    }
  },
};

export const explain: Explain = async ({ database }, id) => {
  const [order = null] = await database.query<{ status: string }>('SELECT status FROM orders WHERE id = $1', [id]);
  return { json: { order }, summary: order ? `The order is ${order.status}.` : 'No such order was placed.' };
};
