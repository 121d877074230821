import { concatMap, delay, filter, map, of, take, toArray } from 'rxjs';
import { apply, dedupe, fanOut, versionGuard } from '../../index.ts';
import { accept, declare, decodeOrders, order, runPipe, verdict } from './pipe.ts';

const decode = decodeOrders();

test.each([
  ['has dedupe() after versionGuard()', [decode, versionGuard(() => null), dedupe(), accept()]],
  ['has apply() after fanOut()', [decode, fanOut([], () => []), accept()]],
  ['has apply() twice', [decode, accept(), accept()]],
  ['has no decode()', [accept()]],
  ['has no apply()', [decode, dedupe()]],
  ['must return records$.pipe', [decode, accept(), () => of()]],
])('a pipeline that %s is refused when declared', (fault, operators) => {
  expect(() => declare(operators)).toThrow(`The pipeline of orders ${fault}`);
});

test('an operator outside a pipeline is refused', () => {
  expect(() => of<any>().pipe(dedupe())).toThrow('dedupe() belongs directly in the pipe of a pipeline().');
});

test('filter, map and an asynchronous operator work before the state is loaded', async () => {
  const operators = [
    decode,
    filter(({ key }) => key !== 'a'),
    concatMap(async (event: object) => ({ ...event, label: 'enriched' })),
    dedupe(),
    map((event: any) => ({ ...event, label: `${event.label} twice` })),
    apply(({ label }: any) => ({ outcome: label })),
  ];
  expect((await runPipe(operators, [order({ Id: 'a' }), order({ Id: 'b' })])).map(verdict)).toEqual([
    undefined,
    'enriched twice',
  ]);
});

test.each(
  Object.entries({ delay: delay(0), concatMap: concatMap(async (event) => event), take: take(1), toArray: toArray() }),
)('%s after the state is loaded is a usage error', async (name, operator) => {
  const operators =
    name === 'toArray' ? [decode, dedupe(), accept(), operator] : [decode, dedupe(), operator, accept()];
  await expect(runPipe(operators, [order({}), order({})])).rejects.toMatchObject({
    name: 'UsageError',
    message: expect.stringContaining('Move it before dedupe()'),
  });
});

test('a map that drops the event is a usage error', async () => {
  await expect(runPipe([decode, map(({ payload }) => payload), accept()], [order({})])).rejects.toThrow(
    'return { ...event, yourFields }',
  );
});
