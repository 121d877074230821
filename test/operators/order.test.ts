import { concatMap, delay, filter, map, merge, of, share, shareReplay } from 'rxjs';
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

test.each(Object.entries({ delay: delay(0), concatMap: concatMap(async (event) => event) }))(
  '%s after the state is loaded is a usage error',
  async (_, operator) => {
    await expect(runPipe([decode, dedupe(), operator, accept()], [order({})])).rejects.toMatchObject({
      name: 'UsageError',
      message:
        'The pipeline of orders has an operator that delays events. Move it before dedupe(). Look after dedupe().',
    });
  },
);

test('an operator that remembers its first record is refused', async () => {
  const refusal = 'no operator that shares or ignores its source. Look after decode().';
  expect(() => declare([decode, shareReplay(1), accept()])).toThrow(refusal);
  const operators = [decode, share({ resetOnComplete: false }), accept()];
  await expect(runPipe(operators, [order({}), order({})])).rejects.toThrow(refusal);
});

test('a branch around a stage is refused', async () => {
  const bypass = (decoded$) => merge(decoded$.pipe(accept()), decoded$);
  await expect(runPipe([decode, bypass], [order({})])).rejects.toThrow('a branch that leads around');
});

test('a map that drops the event is a usage error', async () => {
  await expect(runPipe([decode, map(({ payload }) => payload), accept()], [order({})])).rejects.toThrow(
    'return { ...event, yourFields }',
  );
});
