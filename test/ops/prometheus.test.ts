import { spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { checkout } from '../services/host.ts';
import { promtool } from '../services/programs.ts';
import { scratchDirectory } from '../services/scratch.ts';
import { anchorsOf } from '../support/markdown.ts';
import { alerts, dashboardQueries, readOps } from './queries.ts';

async function expectAccepted(...args: string[]) {
  const options = { cwd: join(checkout, 'ops/prometheus'), encoding: 'utf8' } as const;
  const { status, stdout, stderr } = spawnSync(await promtool(), args, options);
  expect(status === 0 ? 'accepted' : stdout + stderr).toBe('accepted');
}

test('Prometheus accepts its config and the rules', () => expectAccepted('check', 'config', 'prometheus.yml'));

test('the alerts fire when they should, and only then', () => expectAccepted('test', 'rules', 'alerts.test.yml'));

test("the dashboard's queries are valid PromQL", async () => {
  const folder = scratchDirectory('rules');
  const rules = dashboardQueries.map((expr, index) => ({ record: `query_${index}`, expr }));
  writeFileSync(join(folder, 'rules.yml'), stringify({ groups: [{ name: 'dashboard', rules }] }));
  expect(rules.length).toBeGreaterThan(30);
  await expectAccepted('check', 'rules', join(folder, 'rules.yml'));
});

describe.each(alerts)('$alert', ({ alert, annotations }) => {
  test('fires in a promtool test', () => {
    const expected = readOps('prometheus/alerts.test.yml')
      .tests.flatMap((each) => each.promql_expr_test)
      .flatMap((check) => check.exp_samples.map(({ labels }) => labels));
    expect(expected).toContainEqual(expect.stringContaining(`alertname="${alert}"`));
  });

  test('links to a runbook that exists', () => {
    const [path, anchor = ''] = annotations.runbook.split('#');
    expect(['', ...anchorsOf(path)]).toContain(anchor);
  });
});
