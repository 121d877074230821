import * as fc from 'fast-check';
import { LONGEST_ENTRY, TextStore } from '../../core/text-store.ts';

const key = fc.nat(40).map((n) => `ключ ${n}`);
const text = fc.string({ unit: 'binary', minLength: 1, maxLength: 30, size: 'max' });
const step = fc.tuple(fc.constantFrom('set', 'set', 'set', 'delete'), key, text);

test('holds what a Map would, but for what it says does not fit', async () => {
  let refusals = 0;
  const property = fc.property(fc.nat(4000), fc.array(step, { maxLength: 80, size: 'max' }), (capacity, steps) => {
    const [store, model] = [new TextStore(capacity + 400), new Map<string, string>()];
    for (const [verb, name, value] of steps) {
      model.delete(name);
      if (verb === 'delete') store.delete(name);
      else if (store.set(name, value)) model.set(name, value);
      else refusals++;
    }
    expect(steps.map(([, name]) => store.get(name))).toEqual(steps.map(([, name]) => model.get(name)));
    store.clear();
    expect(steps.filter(([, name]) => store.get(name))).toEqual([]);
    expect(store.set('again', 'x') && store.get('again')).toBe('x');
  });
  await fc.assert(property, { seed: 1, numRuns: 100 });
  expect(refusals).toBeGreaterThan(0);
});

test('a text that keeps its length takes no more room, and a very long one takes the old one away', () => {
  const store = new TextStore(4 * LONGEST_ENTRY);
  for (let turn = 0; turn < 20; turn++) expect(store.set('a', 'x'.repeat(LONGEST_ENTRY))).toBe(true);
  expect(store.get('a')).toHaveLength(LONGEST_ENTRY);
  expect(store.set('a', 'x'.repeat(2 * LONGEST_ENTRY))).toBe(true);
  expect(store.get('a')).toBeUndefined();
});
