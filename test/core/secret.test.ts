import { dirname } from 'node:path';
import { UsageError } from '../../core/errors.ts';
import { reveal, secretOf } from '../../core/secret.ts';
import { runCli } from '../support/cli.ts';
import { secretFile } from '../support/secret-file.ts';

const fromFile = (path) => secretOf({ KEY: '', KEY_FILE: path }, 'KEY');

test.each(['па роль', 'па роль\n', '\uFEFFпа роль \r\n\r\n'])('the file %j is read as editors save it', (text) => {
  expect(reveal(fromFile(secretFile(text).path))).toBe('па роль');
});

test.each([
  ['cannot be read: no such file or directory', () => 'hunter2'],
  ['must be a regular file of at most 64 KiB', () => dirname(secretFile('hunter2').path)],
  ['must be a regular file of at most 64 KiB', () => secretFile('hunter2'.repeat(10_000)).path],
  ['is empty', () => secretFile('\n').path],
  ['must hold one line of UTF-8 text, and nothing else', () => secretFile('# ours\nhunter2').path],
  ['must hold one line of UTF-8 text, and nothing else', () => secretFile(Buffer.from('hunter2', 'utf16le')).path],
])('a file that %s is refused, without its path or text', (reason, path) => {
  expect(() => fromFile(path())).toThrow(new UsageError(`The file in KEY_FILE ${reason}`));
});

test('a variable and its file together are refused', () => {
  expect(() => secretOf({ KEY: 'a', KEY_FILE: secretFile('b').path }, 'KEY')).toThrow('KEY and KEY_FILE are both set');
});

test('a file is read afresh, and one that vanishes later is an outage, which ends no worker', () => {
  const file = secretFile('old');
  const secret = fromFile(file.path);
  file.remove();
  expect(() => reveal(secret)).toThrow(expect.objectContaining({ name: 'Error' }));
  file.write('new');
  expect(reveal(secret)).toBe('new');
});

test('a command whose file cannot be read prints one line', async () => {
  const env = { DATABASE_URL: undefined, DATABASE_URL_FILE: `${secretFile('').path}.absent` };
  expect(await runCli(['migrate'], { env })).toMatchObject({
    code: 2,
    stderr: 'pin-stream: The file in DATABASE_URL_FILE cannot be read: no such file or directory\n',
  });
});
