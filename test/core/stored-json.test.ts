import * as fc from 'fast-check';
import { stringify } from '../../core/stored-json.ts';

const withReplacer = (value) =>
  JSON.stringify(value, (_key, part) => (typeof part === 'bigint' ? JSON.rawJSON(String(part)) : part));

test('any value is written as a replacer of bigints would write it, and is left as it was', () => {
  const edges = fc.constantFrom(2n ** 53n - 1n, 2n ** 53n + 1n, -(2n ** 53n) - 1n, { toJSON: () => 7n });
  const values = fc.anything({
    values: [fc.bigInt(), fc.bigInt(-9n, 9n), edges, fc.double(), fc.string(), fc.constantFrom(null, undefined)],
    key: fc.oneof(fc.string({ maxLength: 2 }), fc.constant('__proto__')),
    maxDepth: 8,
    withDate: true,
    withMap: true,
    withNullPrototype: true,
    withSparseArray: true,
  });
  const holds = (value) => {
    const before = fc.stringify(value);
    expect([stringify(value), fc.stringify(value)]).toEqual([withReplacer(value), before]);
  };
  void fc.assert(fc.property(values, holds), { seed: 1, numRuns: 500 });
});

test('a cycle is refused', () => {
  const value: any = { version: 1n };
  value.self = value;
  expect(() => stringify(value)).toThrow(/circular/);
});
