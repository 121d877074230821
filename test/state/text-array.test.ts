import * as fc from 'fast-check';
import { textArray, uuidArray } from '../../state/text-array.ts';

/** Reads an array as Postgres's `array_recv` does. */
function read(array: Buffer) {
  const [dimensions, , type, length, lowerBound] = [0, 4, 8, 12, 16].map((at) => array.readInt32BE(at));
  let at = 20;
  const elements = Array.from({ length }, () => {
    const size = array.readInt32BE(at);
    at += 4 + Math.max(size, 0);
    return size < 0 ? null : array.toString('hex', at - size, at);
  });
  expect([dimensions, lowerBound, at]).toEqual([1, 1, array.length]);
  return { type, elements };
}

const SEEDED = { seed: 1, numRuns: 300 };

test('textArray has the UTF-8 of each text, whatever mix of lengths and scripts', async () => {
  const texts = (['binary', 'binary-ascii', fc.constantFrom('a', 'é', '€')] as const).map((unit) =>
    fc.string({ unit, maxLength: 70, size: 'max' }),
  );
  const bytes = fc.uint8Array().map((each) => Buffer.from(each));
  const property = fc.property(fc.array(fc.oneof(...texts, bytes, fc.constant(null))), (values) => {
    const elements = values.map((value) => (value === null ? null : Buffer.from(value).toString('hex')));
    expect(read(textArray(values))).toEqual({ type: 25, elements });
  });
  await fc.assert(property, SEEDED);
});

test('uuidArray has the bytes of each uuid, in capitals and without dashes too', async () => {
  const spellings = fc.uuid().chain((id) => fc.constantFrom(id, id.toUpperCase(), id.replaceAll('-', ''), null));
  const property = fc.property(fc.array(spellings), (values) => {
    const elements = values.map((id) => id && id.replaceAll('-', '').toLowerCase());
    expect(read(uuidArray(values) as Buffer)).toEqual({ type: 2950, elements });
  });
  await fc.assert(property, SEEDED);
});

test('uuidArray leaves it to Postgres if any character is out of place', () => {
  const id = 'f0f1f2f3-a4a5-b6b7-c8c9-0a1b2c3d4e5f';
  const odd = Array.from(id, (own, at) =>
    ['g', ' ', 'é', '٣', '', own === '-' ? '0' : '-'].map((other) => id.slice(0, at) + other + id.slice(at + 1)),
  );
  for (const value of [...odd.flat(), `{${id}}`, '']) expect(uuidArray([id, value])).toEqual([id, value]);
});
