import assert from 'node:assert/strict';
import { test } from 'node:test';
import { testTopology } from '@pin/stream';
import orders from './orders.ts';

const placed = (orderId: string) => ({ type: 'OrderPlaced', payload: { orderId, cents: 900, version: 1 } });
const paid = (orderId: string) => ({ type: 'OrderPaid', payload: { orderId, cents: 900, version: 2 } });

await test('a payment waits for its order, but not for ever', async (context) => {
  const driver = await testTopology(orders);
  context.after(() => driver.close());

  assert.deepEqual(await driver.send('shop.orders.v1', paid('A-1'), paid('A-2')), ['waiting', 'waiting']);
  await driver.send('shop.orders.v1', placed('A-1'));
  await driver.advance('1h');

  assert.deepEqual(await driver.query('SELECT id, status FROM orders'), [{ id: 'A-1', status: 'paid' }]);
  const shipments = (await driver.output()).map(({ payload }) => payload);
  assert.deepEqual(shipments, [{ orderId: 'A-1' }]);
  assert.deepEqual(await driver.deadLetters(), [
    { key: 'A-2', code: 'ORDER_NOT_FOUND', reason: 'No such order was placed.' },
  ]);
});
