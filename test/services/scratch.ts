import { spawn } from 'node:child_process';
import { chmodSync, mkdtempSync } from 'node:fs';
import type { Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { checkout } from './host.ts';

let parent: string | undefined;

/** A directory that is removed, along with the server in it, when this process ends in any way, even by `kill -9`. */
export function scratchDirectory(name: string): string {
  if (!parent) {
    parent = readableTemporaryDirectory(join(tmpdir(), 'pin-stream-'));
    // `read` returns when the pipe closes, which is when this process is gone.
    const reap = [process.execPath, join(checkout, 'test/services/reaper.ts'), parent];
    const watcher = spawn('sh', ['-c', 'read _; exec "$@"', 'sh', ...reap], {
      stdio: ['pipe', 'ignore', 'ignore'],
      detached: true,
    });
    watcher.unref();
    (watcher.stdin as Socket).unref();
  }
  return readableTemporaryDirectory(join(parent, `${name}-`));
}

/** Open to the unprivileged user that runs Postgres. */
export function readableTemporaryDirectory(prefix: string): string {
  const directory = mkdtempSync(prefix);
  chmodSync(directory, 0o711);
  return directory;
}
