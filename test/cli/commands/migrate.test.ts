import { runCli } from '../../support/cli.ts';
import { createDatabase, type ScratchDatabase } from '../../support/database.ts';

let db: ScratchDatabase;
beforeEach(async () => void (db = await createDatabase()));
afterEach(() => db.drop());

const migrate = (...flags: string[]) => runCli(['migrate', ...flags], { env: { DATABASE_URL: db.url } });
const roles = () => db.rows('SELECT code, company_id FROM identity.roles');

test('two runs at once apply each migration once, and seed the default role', async () => {
  const runs = await Promise.all([migrate('--json'), migrate('--json')]);
  const applied = runs
    .flatMap(({ stdout }) => JSON.parse(stdout).applied)
    .map(({ name, version }) => `${name} ${version}`);
  expect(applied).toContain('identity 1');
  expect(applied).toEqual([...new Set(applied)]);
  expect(await roles()).toEqual([{ code: 'developer-manager', company_id: null }]);
});

test('--sql changes nothing, and its script leaves nothing to do', async () => {
  const { stdout } = await migrate('--sql');
  expect(await db.rows(`SELECT FROM pg_namespace WHERE nspname IN ('identity', 'pin_stream')`)).toEqual([]);
  await db.rows(stdout);
  expect(await roles()).toHaveLength(1);
  expect(await migrate()).toMatchObject({ code: 0, stdout: 'The schema is up to date.\n' });
});

test('a database that does not exist is one line, with exit code 1', async () => {
  expect(await runCli(['migrate'], { env: { DATABASE_URL: `${db.url}_gone` } })).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/^pin-stream: .*does not exist.*\n$/),
  });
});
