import { check } from './checkers/index.ts';
import { modelEffects } from './reference/model.ts';
import { runChaos } from './run.ts';

const violations = (history) => Object.values(check(history)).flatMap((found) => found.slice(0, 5));

test('a short chaos run ends as a one-at-a-time replay does, and as the model says', async () => {
  const amounts = { events: 2000, faults: 6, minutes: 0 };
  const { history, faults } = await runChaos({
    seed: 3348,
    ...amounts,
    patience: 2,
    reference: 'replay',
    log() {},
  });

  expect(violations(history)).toEqual([]);
  expect(violations({ ...history, expected: modelEffects(history.input, history.holders) })).toEqual([]);

  expect(faults).toEqual(expect.arrayContaining(['worker killed', 'worker frozen', 'postgres killed']));
  expect(faults).toEqual(
    expect.arrayContaining(['postgres restored in place', 'topic of counters made again', 'redis flushed']),
  );
  expect(history.withheld.size).toBeGreaterThan(0);
  expect(history.pin.users.map((user) => user.status)).toContain('Blocked');
  expect(history.counters).not.toHaveLength(0);
  expect(history.accounts).toHaveLength(100);
  expect(history.input.length).toBeGreaterThanOrEqual(2000);
  const { letters, tables } = history.actual;
  expect(letters).not.toHaveLength(0);
  expect(tables.waiting).not.toHaveLength(0);
  expect(tables.role_assignments.map((row) => row.revoke_reason)).toContain('ScopeResourceRemoved');
}, 400_000);
