import assert from 'node:assert/strict';
import { test } from 'node:test';
import { testTopology } from '@pin/stream';
import windows from './windows.ts';

await test('a window counts until its grace is over, and is then published once', async (context) => {
  const driver = await testTopology(windows);
  context.after(() => driver.close());
  const [clock] = await driver.query<{ minute: Date }>(`SELECT date_trunc('minute', now()) AS minute`);
  const start = clock!.minute.toISOString();
  const view = { type: 'PageViewed', payload: { page: 'home', at: start } };

  assert.deepEqual(await driver.send('site.views.v1', view, view), ['counted', 'counted']);
  await driver.advance('30s');
  assert.deepEqual(await driver.send('site.views.v1', view), ['counted']);
  await driver.advance('1m');
  assert.deepEqual(await driver.send('site.views.v1', view), ['late']);

  const counts = (await driver.output()).map(({ payload }) => payload);
  assert.deepEqual(counts, [{ page: 'home', start, views: 3 }]);
});
