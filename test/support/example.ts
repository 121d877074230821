import { readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { checkout } from '../services/host.ts';
import { scratchDirectory } from '../services/scratch.ts';

/** The path of a copy of an example's module that imports this checkout's source, so that it needs no build. */
export function sourceOfExample(path: string): string {
  const folder = scratchDirectory('example');
  const text = readFileSync(join(checkout, 'examples', path), 'utf8');
  symlinkSync(join(checkout, 'node_modules'), join(folder, 'node_modules'));
  writeFileSync(join(folder, 'package.json'), '{ "type": "module" }');
  writeFileSync(
    join(folder, basename(path)),
    text.replace("'@pin/stream'", JSON.stringify(join(checkout, 'index.ts'))),
  );
  return join(folder, basename(path));
}
