import { versionGuard } from '../../index.ts';
import { accept, decodeOrders, order, runPipe, verdict } from './pipe.ts';

async function guard(Version, stored, isStale?) {
  const operators = [decodeOrders(), versionGuard((view: any) => view, isStale), accept()];
  return verdict((await runPipe(operators, [order({ Version })], { view: stored }))[0]);
}

test.each([
  [6, 5n, 'accepted'],
  [5, 5n, 'skipped-stale'],
  [4, 5, 'skipped-stale'],
  [0, 0n, 'skipped-stale'],
  [0, null, 'accepted'],
  [0, undefined, 'accepted'],
  [null, 5n, 'accepted'],
  ['9007199254740993', 2n ** 53n, 'accepted'],
])('version %p against %p is %s', async (version, stored, outcome) => {
  expect(await guard(version, stored)).toBe(outcome);
});

test('a pipeline may judge staleness itself', async () => {
  const isLower = (version, stored) => version < stored;
  expect([await guard(5, 5n, isLower), await guard(4, 5n, isLower)]).toEqual(['accepted', 'skipped-stale']);
});
