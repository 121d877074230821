import { renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { scratchDirectory } from '../services/scratch.ts';

/** A file that is replaced in one step, as Kubernetes replaces a mounted secret. */
export function secretFile(content: string | Buffer) {
  const path = join(scratchDirectory('secret'), 'value');
  function write(next: string | Buffer): void {
    writeFileSync(`${path}.new`, next);
    renameSync(`${path}.new`, path);
  }
  write(content);
  return { path, write, remove: () => rmSync(path) };
}
