import { spawnSync } from 'node:child_process';
import { symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { checkout, run } from './services/host.ts';
import { scratchDirectory } from './services/scratch.ts';

const dev = (args, options?) => spawnSync(join(checkout, 'dev'), args, { encoding: 'utf8', ...options });

/** A machine with this version of Node, whose `node` prints its arguments, and without micromamba. */
async function machineWith(version) {
  const directory = scratchDirectory('machine');
  symlinkSync((await run('sh', ['-c', 'command -v dirname'])).trim(), join(directory, 'dirname'));
  const node = `#!/bin/sh\nif [ "$1" = --version ]; then echo ${version}; else printf '%s\\n' "$PWD" "$@"; fi\n`;
  writeFileSync(join(directory, 'node'), node, { mode: 0o755 });
  writeFileSync(join(directory, 'npm'), '#!/bin/sh\n', { mode: 0o755 });
  writeFileSync(join(directory, 'touch'), '#!/bin/sh\n', { mode: 0o755 });
  return { cwd: directory, env: { PATH: directory, HOME: directory, PWD: directory } };
}

test.each(['v8.17.0', 'v18.20.0', 'v20.20.2', 'v22.9.0', 'v22.21.1'])(
  'Node %s gets one line of advice',
  async (version) => {
    expect(dev(['cli'], await machineWith(version))).toMatchObject({
      status: 1,
      stdout: '',
      stderr: expect.stringMatching(/^dev: install Node.js 24 .*\n$/),
    });
  },
);

test.each(['v22.22.0', 'v24.0.0', 'v26.1.0'])('Node %s runs the CLI where the caller is', async (version) => {
  const machine = await machineWith(version);
  expect(dev(['cli', 'replay', 'my dump.json'], machine)).toMatchObject({
    status: 0,
    stdout: `${machine.cwd}\n${join(checkout, 'identity/bin.ts')}\nreplay\nmy dump.json\n`,
  });
});

test.each([
  [['tset'], 'dev: unknown task: tset\n'],
  [['up', 'kafak'], 'dev: unknown service: kafak (choose from kafka, postgres, redis)\n'],
  [['env', 'redis'], 'dev: env takes no arguments\n'],
])('%j is refused', (args, message) => {
  expect(dev(args)).toMatchObject({ status: 2, stderr: expect.stringContaining(message) });
});
