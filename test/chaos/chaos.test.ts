import { cliPath } from '../support/cli.ts';
import { check } from './checkers/index.ts';
import { modelEffects } from './reference/model.ts';
import { runChaos } from './run.ts';

const violations = (history) => Object.values(check(history)).flatMap((found) => found.slice(0, 5));

test('a short chaos run ends as a one-at-a-time replay does, and as the model says', async () => {
  const amounts = { events: 2000, faults: 6, minutes: 0 };
  const { history, faults, stream } = await runChaos({
    seed: 94,
    ...amounts,
    cli: cliPath,
    reference: 'replay',
    log() {},
  });

  expect(violations(history)).toEqual([]);
  expect(violations({ ...history, expected: modelEffects(history.input, stream.holders) })).toEqual([]);

  expect(faults).toEqual(expect.arrayContaining(['worker killed', 'worker frozen', 'postgres killed']));
  expect(history.input.length).toBeGreaterThanOrEqual(2000);
  const { letters, tables } = history.actual;
  expect(letters).not.toHaveLength(0);
  expect(tables.waiting).not.toHaveLength(0);
  expect(tables.role_assignments.map((row) => row.revoke_reason)).toContain('ScopeResourceRemoved');
}, 400_000);
