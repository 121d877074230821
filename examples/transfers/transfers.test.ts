import assert from 'node:assert/strict';
import { test } from 'node:test';
import { testTopology } from '@pin/stream';
import transfers from './transfers.ts';

const move = (from: string, to: string, cents: number) => ({ payload: { from, to, cents } });

await test('money moves between accounts, and none is made or lost', async (context) => {
  const driver = await testTopology(transfers);
  context.after(() => driver.close());

  const moves = [move('bank', 'ann', 900), move('ann', 'bob', 400), move('bob', 'bob', 400), move('bob', 'ann', 401)];
  assert.deepEqual(await driver.send('bank.transfers.v1', ...moves), ['moved', 'moved', 'no-op', 'dead-lettered']);
  assert.deepEqual(await driver.query('SELECT id, cents FROM accounts ORDER BY id'), [
    { id: 'ann', cents: 500n },
    { id: 'bank', cents: 999_100n },
    { id: 'bob', cents: 400n },
  ]);
});
