import { readFileSync } from 'node:fs';
import { runCli } from '../support/cli.ts';

const DUMP = 'test/fixtures/dumps/kcat.jsonl';
const env = { DATABASE_URL: undefined, KAFKA_BROKERS: undefined, REDIS_URL: undefined };

test.each([
  [['replya'], "unknown command 'replya'"],
  [['describe', '--jsno'], "unknown option '--jsno'"],
  [['describe', '--log-level', 'loud'], 'loud'],
  [['describe', '--config', 'nowhere.yaml'], 'nowhere.yaml'],
  [['describe', '--config', 'package.json'], 'name: unknown key'],
  [['migrate'], 'DATABASE_URL'],
  [['run'], 'KAFKA_BROKERS'],
  [['replay', DUMP, '--database', ''], '--database is empty'],
  [['replay', DUMP, '--database', 'postgres:///db', '--data-dir', 'data'], 'cannot be used with'],
  [['replay', DUMP, '--data-dir', 'test/fixtures'], 'holds other files'],
  [['replay', DUMP, '--database', 'postgres://me:a#b@127.0.0.1/db'], 'percent-encode'],
  [['replay', DUMP, '--out', '-'], 'name a file'],
])('%j is refused in one line, with exit code 2', async (args, cause) => {
  const { code, stdout, stderr } = await runCli(args, { env });
  expect({ code, stdout, stderr }).toEqual({
    code: 2,
    stdout: '',
    stderr: expect.stringMatching(/^pin-stream: .+\n$/),
  });
  expect(stderr).toContain(cause);
});

test("--version is the package's", async () => {
  expect(await runCli(['--version'])).toMatchObject({
    code: 0,
    stdout: `${JSON.parse(readFileSync('package.json', 'utf8')).version}\n`,
  });
});

test('PIN_STREAM_CONFIG stands for --config', async () => {
  const { code, stderr } = await runCli(['describe'], { env: { PIN_STREAM_CONFIG: 'nowhere.yaml' } });
  expect([code, stderr]).toEqual([2, expect.stringContaining('nowhere.yaml')]);
});
