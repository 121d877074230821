import { copyFileSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { scratchDirectory } from '../../services/scratch.ts';
import { sharedUrl } from '../../services/service.ts';
import { runCli } from '../../support/cli.ts';
import { createDatabase, type ScratchDatabase } from '../../support/database.ts';

const fixture = (name: string) => `test/fixtures/dumps/${name}`;
const DUMP = fixture('kcat.jsonl');
const folder = scratchDirectory('replay');
const [out, outcomes] = [join(folder, 'out.jsonl'), join(folder, 'outcomes.jsonl')];
const lines = (path: string) =>
  readFileSync(path, 'utf8')
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));

let db: ScratchDatabase;
beforeEach(async () => void (db = await createDatabase()));
afterEach(() => db.drop());

const replay = (args: string[], options = {}) => runCli(['replay', ...args, '--database', db.url], options);
const refusal = (cause: string) => ({
  code: 2,
  stdout: '',
  stderr: expect.stringMatching(new RegExp(`^pin-stream: .*${cause}.*\\n$`)),
});

test('embedded Postgres is kept in --data-dir, and the environment is not read', async () => {
  const args = ['replay', DUMP, '--data-dir', join(folder, 'data'), '--json'];
  const env = { DATABASE_URL: db.url, REDIS_URL: 'not a URL' };
  const first = await runCli([...args, '--out', out, '--outcomes', outcomes], { env });
  expect(first).toMatchObject({ code: 0, stderr: '' });
  expect(JSON.parse(first.stdout)).toMatchObject({ events: 4, unreadable: 0 });
  expect(
    lines(outcomes)
      .map(({ outcome }) => outcome)
      .sort(),
  ).toEqual(['created', 'created', 'skipped-stale', 'status-changed']);
  expect(Object.keys(lines(outcomes)[0])).toEqual(['topic', 'partition', 'offset', 'messageId', 'outcome']);
  expect(lines(out).map(({ topic }) => topic)).toEqual(Array(3).fill('pin.identity.companies.v1'));

  expect(JSON.parse((await runCli(args, { env })).stdout).outcomes).toEqual([
    { outcome: 'skipped-duplicate', count: 4 },
  ]);
  expect(await db.rows(`SELECT FROM pg_namespace WHERE nspname = 'pin_stream'`)).toEqual([]);
});

test('without --out, events stay in the outbox, and a later --out may not take them', async () => {
  const { code, stdout } = await replay(['-', '--redis', sharedUrl('redis')], { input: gzipSync(readFileSync(DUMP)) });
  expect([code, stdout]).toEqual([0, expect.stringMatching(/ 2 +created\n[^]*Replayed 4 events/)]);
  const later = join(folder, 'later.jsonl');
  expect(await replay([DUMP, '--out', later])).toMatchObject(refusal('already holds unsent events'));
  expect([await db.count('pin_stream.outbox'), existsSync(later)]).toEqual([3, false]);

  await db.rows(`DELETE FROM pin_stream.outbox_bundles; DELETE FROM pin_stream.relay_lease;
    INSERT INTO pin_stream.relay_lease (owner, expires_at) VALUES (gen_random_uuid(), now() + '1 hour')`);
  expect(await replay([DUMP, '--out', later])).toMatchObject(refusal('A worker is relaying'));
});

test('dead letters are results, and go to --out', async () => {
  const { code, stdout } = await replay([DUMP, '--topic', 'talent.identity.users.v1', '--out', out]);
  expect([code, stdout]).toEqual([0, expect.stringMatching(/4 +dead-lettered +UNKNOWN_EVENT_TYPE/)]);
  expect(lines(out).map(({ topic }) => topic)).toEqual(Array(4).fill('pin.identity.talent-sync-dlq.v1'));
});

test('a dump that is cut short replays the rest, with exit code 1', async () => {
  expect(await replay([fixture('cut-short.jsonl')])).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('Replayed 3 events'),
    stderr: expect.stringMatching(/^\S*cut-short\.jsonl:4: .+\n$/),
  });
});

test.each([
  ['refused/other-topic.jsonl', 'No topology reads the topic'],
  ['refused/utf-16.jsonl', 'UTF-16'],
  ['refused/values-only.jsonl', 'headers'],
  ['nowhere.jsonl', 'nowhere.jsonl'],
])('%s is refused with its cause', async (name, cause) => {
  expect(await replay([fixture(name)])).toMatchObject(refusal(cause));
});

test.each(['--out', '--outcomes'])('%s never overwrites the dump', async (flag) => {
  const copy = join(folder, 'copy.jsonl');
  copyFileSync(DUMP, copy);
  expect(await replay([copy, flag, copy])).toMatchObject(refusal('copy.jsonl'));
  expect(readFileSync(copy)).toEqual(readFileSync(DUMP));
});

test('a missing dump leaves the output files as they were', async () => {
  for (const file of [out, outcomes]) writeFileSync(file, 'kept');
  expect(await replay(['typo.jsonl', '--out', out, '--outcomes', outcomes])).toMatchObject(refusal('typo.jsonl'));
  expect([out, outcomes].map((file) => readFileSync(file, 'utf8'))).toEqual(['kept', 'kept']);
});
