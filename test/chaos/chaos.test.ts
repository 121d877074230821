import { check } from './checkers/index.ts';
import { withoutContested } from './observe.ts';
import { setOvertakenAside } from './overtaken.ts';
import { modelEffects } from './reference/model.ts';
import { runChaos } from './run.ts';

const violations = (history) => Object.values(check(history)).flatMap((found) => found.slice(0, 5));

test('a short chaos run ends as a one-at-a-time replay does, and as the model says', async () => {
  const amounts = { events: 5000, faults: 8, minutes: 0 };
  const { history, faults } = await runChaos({
    seed: 68612,
    ...amounts,
    patience: 2,
    reference: 'replay',
    log() {},
  });

  expect(violations(history)).toEqual([]);
  const { rest: expected, users } = withoutContested(modelEffects(history.input, history.holders), history.pin.ids);
  const actual = { ...history.actual, published: [...history.actual.published, ...history.overtaken.published] };
  const pin = { ...history.pin, expected: users };
  expect(violations(setOvertakenAside({ ...history, actual, expected, pin }))).toEqual([]);

  expect(faults).toEqual(expect.arrayContaining(['worker killed', 'worker frozen', 'postgres killed']));
  expect(faults).toEqual(
    expect.arrayContaining(['postgres restored in place', 'topic of counters made again', 'redis flushed']),
  );
  expect(history.withheld.size).toBeGreaterThan(0);
  expect(history.pin.users.map((user) => user.status)).toContain('Blocked');
  expect(history.counters).not.toHaveLength(0);
  expect(history.accounts).toHaveLength(100);
  for (const notes of ['tillMoves', 'tagChanges', 'raises']) expect(history.shared[notes]).not.toHaveLength(0);
  expect(history.samples.gaps).not.toHaveLength(0);
  expect(history.replayed).toBeGreaterThan(0);
  expect(new Set(history.orders.map(({ status }) => status))).toEqual(new Set(['paid', 'expired']));
  expect(history.outputs.map(({ value }) => value)).toContain(null);
  expect(history.input.length).toBeGreaterThanOrEqual(5000);
  const { letters, tables } = history.actual;
  expect(letters).not.toHaveLength(0);
  expect(tables.waiting).not.toHaveLength(0);
  expect(tables.role_assignments.map((row) => row.revoke_reason)).toContain('ScopeResourceRemoved');
}, 400_000);
