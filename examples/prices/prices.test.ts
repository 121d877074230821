import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { test } from 'node:test';
import { testTopology, type TestRecord } from '@pin/stream';
import prices from './prices.ts';

const dump = readFileSync(new URL('lines.jsonl', import.meta.url), 'utf8');
const records = dump
  .trim()
  .split('\n')
  .map((line) => ({ payload: (JSON.parse(line) as TestRecord).payload }));

await test('a line gets its price, and an outage blames no line', async (context) => {
  let isUp = false;
  const server = createServer(({ url }, response) =>
    response.writeHead(!isUp ? 503 : url === '/prices/kettle' ? 200 : 404).end('{"cents":1990}'),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const service = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const driver = await testTopology(prices, { config: { topologies: { prices: { service } } } });
  context.after(() => driver.close());
  context.after(() => void server.close());

  await assert.rejects(driver.send('shop.lines.v1', ...records), /The price service answered 503/);
  assert.deepEqual(await driver.deadLetters(), []);

  isUp = true;
  assert.deepEqual(await driver.send('shop.lines.v1', ...records), ['priced', 'dead-lettered']);
  assert.deepEqual(await driver.query('SELECT id, cents FROM order_lines'), [{ id: 'L-1', cents: 3980 }]);
});
