import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse, stringify } from 'yaml';
import type { Rig } from '../../tools/load/rig.ts';
import { checkout, run } from '../services/host.ts';

/** It lies in the checkout, so that what is built there finds the checkout's packages. */
function temporaryFolder(): string {
  mkdirSync(join(checkout, '.dev'), { recursive: true });
  const folder = mkdtempSync(join(checkout, '.dev/bench-'));
  process.once('exit', () => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

async function compile(cwd: string, build: string): Promise<string> {
  await run(join(checkout, 'node_modules/.bin/tsc'), ['--noCheck', '--declaration', 'false', '--outDir', build], {
    cwd,
  });
  return build;
}

/** Tests remove `dist` when they start, so the benchmark has a build of its own. Resolves to its folder. */
export const buildCheckout = () => compile(checkout, temporaryFolder());

export async function buildCommit(ref: string): Promise<string> {
  const folder = temporaryFolder();
  await run('git', ['archive', '--output', join(folder, 'source.tar'), '--end-of-options', ref], { cwd: checkout });
  await run('tar', ['-xf', 'source.tar'], { cwd: folder });
  return compile(folder, join(folder, 'dist'));
}

export const programOf = (build: string) => join(build, 'identity/bin.js');

/** Makes a new rig of the build `from` one of the build `to`, which has its own schema and its own copy of a module. */
export async function handOver({ database, databaseUrl, scratch }: Rig, from: string, to: string): Promise<void> {
  const configFile = join(scratch.folder, 'config.yaml');
  const { module, ...rest } = parse(readFileSync(configFile, 'utf8'));
  writeFileSync(configFile, stringify({ ...rest, module: module?.replace(from, to) }));
  const schemas = await database.query<{ name: string }>(
    `SELECT quote_ident(nspname) AS name FROM pg_namespace WHERE nspname !~ '^(pg_|information_schema$)'`,
  );
  await database.query(`DROP SCHEMA ${schemas.map(({ name }) => name).join()} CASCADE; CREATE SCHEMA public`);
  await run(process.execPath, [programOf(to), 'migrate', '--config', configFile], {
    env: { PATH: process.env.PATH, DATABASE_URL: databaseUrl },
  });
}
