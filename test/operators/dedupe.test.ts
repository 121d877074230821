import { dedupe } from '../../index.ts';
import { accept, decodeOrders, order, runPipe, verdict } from './pipe.ts';

const run = async (operator) =>
  (await runPipe([decodeOrders(), operator, accept()], [order({}, { MessageId: 'm-1' })]))[0];

test('the key is the MessageId, unless the pipeline names another', async () => {
  expect((await run(dedupe())).dedupeKey).toBe('m-1');
  expect((await run(dedupe(({ type, key }) => `${type}:${key}`))).dedupeKey).toBe('OrderPlaced:o-1');
});

test('an event whose key cannot be made is dead-lettered', async () => {
  expect(verdict(await run(dedupe(({ payload }: any) => payload.Missing.Id)))).toBe('HANDLER_FAILED');
});
