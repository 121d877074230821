import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { scratchDirectory } from '../../services/scratch.ts';
import { runCli } from '../../support/cli.ts';

const folder = scratchDirectory('describe');
const config = join(folder, 'config.yaml');
writeFileSync(
  config,
  `
topics: { talent.identity.users.v1: { name: people } }
topologies:
  talent-sync: { group: own, batch: { maxEvents: 7, linger: 1500ms } }
  chessboard-scopes: { enabled: false }
`,
);

async function described(...flags: string[]) {
  const { code, stdout, stderr } = await runCli(['describe', '--config', config, ...flags], {
    env: { DATABASE_URL: undefined, KAFKA_BROKERS: undefined },
  });
  expect([code, stderr]).toEqual([0, '']);
  return stdout;
}

test('the text shows the pipelines and the settings in force', async () => {
  const text = await described();
  expect(text).toMatch(/^talent-sync \(group own\)/);
  expect(text).toMatch(/ people\n +events: UserUpsertedEvent.*\n +decode → dedupe → versionGuard → apply → fanOut/);
  expect(text).toContain('batch: { maxEvents: 7, linger: 1500ms }');
  expect(text).toMatch(/Disabled: chessboard-scopes/);
});

test('--json says the same', async () => {
  expect(JSON.parse(await described('--json')).topologies).toMatchObject([
    {
      name: 'talent-sync',
      group: 'own',
      settings: { batch: { maxEvents: 7, linger: 1500 } },
      pipelines: [{ publishes: ['pin.identity.companies.v1'] }, { topic: 'people' }],
    },
  ]);
});

test('--mermaid joins topics to pipelines', async () => {
  const chart = await described('--mermaid');
  expect(chart).toMatch(/^flowchart LR\n/);
  expect(chart).toMatch(/\(\["people"\]\) --> (\w+)\n +\1 --> \w+\(\["pin\.identity\.users\.v1"\]\)/);
});
