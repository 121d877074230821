import { readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { checkout } from '../services/host.ts';
import { scratchDirectory } from '../services/scratch.ts';
import { cliPath } from './cli.ts';

/** The `--config` flag for a module that imports `@pin/stream`, which becomes the package that the CLI is part of. */
export function configFlagFor(module: string): string[] {
  const folder = scratchDirectory('own-topology');
  const source = readFileSync(join(checkout, module), 'utf8');
  writeFileSync(join(folder, 'own.mts'), source.replace('@pin/stream', cliPath.replace('identity/bin.', 'index.')));
  for (const [, sibling] of source.matchAll(/from '\.\/(.+)'/g))
    writeFileSync(join(folder, sibling), readFileSync(join(checkout, module, '..', sibling)));
  writeFileSync(join(folder, 'package.json'), '{ "type": "module" }');
  writeFileSync(join(folder, 'config.yaml'), 'module: ./own.mts');
  symlinkSync(join(checkout, 'node_modules'), join(folder, 'node_modules'));
  return ['--config', join(folder, 'config.yaml')];
}
