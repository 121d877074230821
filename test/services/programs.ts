// Finds the programs that tests need, and fetches those that are missing into the cache.
import { existsSync, globSync, mkdirSync, mkdtempSync, chmodSync, realpathSync, rmSync, symlinkSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { cacheDirectory, checkout, isRoot, run } from './host.ts';

function find(name: string, ...alsoIn: string[]): string | undefined {
  return [...(process.env.PATH ?? '').split(delimiter), ...alsoIn].map((dir) => join(dir, name)).find(existsSync);
}

/** Fills a cache entry once. It appears whole or not at all, also when several processes want it at once. */
export async function cached(name: string, fill: (directory: string) => Promise<unknown>): Promise<string> {
  const entry = join(cacheDirectory, name);
  if (existsSync(entry)) return entry;
  process.stderr.write(`Fetching ${name} into ${cacheDirectory}\n`);
  mkdirSync(cacheDirectory, { recursive: true });
  // Linked rather than renamed, because conda packages record where they were installed.
  const directory = mkdtempSync(`${entry}.`);
  chmodSync(directory, 0o755);
  try {
    await fill(join(directory, 'files'));
    symlinkSync(join(directory, 'files'), entry);
  } catch (error) {
    rmSync(directory, { recursive: true, force: true });
    if (!existsSync(entry)) throw error;
  }
  return entry;
}

async function fromConda(name: string, version: string, program: string): Promise<string> {
  const prefix = await cached(`${name}-${version}`, (directory) => {
    if (!find('micromamba')) throw new Error(`Install ${name} (for ${program}), or micromamba to have it fetched`);
    const channel = ['--override-channels', '-c', 'conda-forge'];
    return run('micromamba', ['create', '-y', '-p', directory, ...channel, `${name}=${version}`]);
  });
  return join(prefix, 'bin', program);
}

/** For what conda-forge lacks: unpacks Debian's package and the dependencies that the machine lacks, without root. */
function fromDebian(name: string, program: string): Promise<string> {
  return cached(name, async (directory) => {
    if (!find('apt-get')) throw new Error(`Install ${name} and put ${program} on PATH`);
    // Package lists of our own: the system's may be missing or stale, and only root can refresh them.
    const lists = join(directory, 'lists');
    mkdirSync(join(lists, 'partial'), { recursive: true });
    const options = ['-o', `Dir::State::Lists=${lists}`, '-o', `Dir::Cache=${directory}`];
    const apt = (...args: string[]) => run('apt-get', [...options, ...args], { cwd: directory });
    await apt('update');
    const plan = await apt('install', '--simulate', '--no-install-recommends', name);
    await apt('download', ...new Set([name, ...(plan.match(/(?<=^Inst )\S+/gm) ?? [])]));
    for (const archive of globSync(join(directory, '*.deb'))) await run('dpkg', ['-x', archive, directory]);
    rmSync(lists, { recursive: true });
  });
}

type PostgresProgram = 'postgres' | 'initdb' | 'psql' | 'pg_dump' | 'pg_restore' | 'pg_basebackup' | 'pg_resetwal';

/** Of the major `version` if one is given, or else of the one that is installed. */
export async function postgresProgram(name: PostgresProgram, version?: number) {
  if (version) {
    const debians = `/usr/lib/postgresql/${version}/bin/${name}`;
    return existsSync(debians) ? debians : fromConda('postgresql', String(version), name);
  }
  const newestFirst = globSync('/usr/lib/postgresql/*/bin').sort((a, b) => b.localeCompare(a, 'en', { numeric: true }));
  const initdb = find('initdb', ...newestFirst) ?? (await fromConda('postgresql', '17', 'initdb'));
  return join(dirname(realpathSync(initdb)), name);
}

export async function redisServer(): Promise<string> {
  return find('redis-server') ?? fromConda('redis-server', '7', 'redis-server');
}

export async function openssl(): Promise<string> {
  return find('openssl') ?? fromConda('openssl', '3', 'openssl');
}

/** Kafka needs Java 17 or later. */
export async function java(): Promise<string> {
  const installed = find('java');
  const version = installed && (await run(installed, ['--version']).catch(() => ''));
  return installed && Number(version?.match(/\d+/)) >= 17 ? installed : fromConda('openjdk', '21', 'java');
}

export async function maven(...args: string[]): Promise<void> {
  const program = find('mvn') ?? (await fromConda('maven', '3', 'mvn'));
  const env = { ...process.env, JAVA_HOME: dirname(dirname(realpathSync(await java()))) };
  await run(program, ['-B', '-q', ...args], { env });
}

export async function kafkaClasspath(version = '4.2.0', pom = 'pom.xml'): Promise<string> {
  const jars = await cached(`kafka-${version}`, async (directory) => {
    const goal = [
      'org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies',
      '-DincludeScope=runtime',
      `-DoutputDirectory=${directory}`,
    ];
    await maven('-f', join(checkout, 'test/services', pom), ...goal);
  });
  return join(jars, '*');
}

/** A program that needs libraries which the machine may lack. */
async function withLibraries(name: string, folder: string): Promise<{ program: string; env: Record<string, string> }> {
  const installed = find(name, folder);
  if (installed) return { program: installed, env: {} };
  const root = await fromDebian(name, name);
  const libraries = globSync(join(root, '{usr/lib,lib}/*-linux-*')).join(delimiter);
  return { program: join(root, folder, name), env: { LD_LIBRARY_PATH: libraries } };
}

export const pgbouncer = () => withLibraries('pgbouncer', '/usr/sbin');
export const kcat = () => withLibraries('kcat', '/usr/bin');

export async function runKcat(args: string[]): Promise<string> {
  const { program, env } = await kcat();
  return run(program, args, { env, timeout: 30_000 });
}

export async function kustomize(): Promise<string> {
  return find('kustomize') ?? fromConda('kustomize', '5', 'kustomize');
}

export async function promtool(): Promise<string> {
  return find('promtool') ?? join(await fromDebian('prometheus', 'promtool'), 'usr/bin/promtool');
}

export async function chromium(): Promise<string> {
  const installed = ['chromium', 'chromium-browser', 'google-chrome'].map((name) => find(name)).find(Boolean);
  if (installed) return installed;
  if (!isRoot || !find('apt-get')) throw new Error('Install Chromium and put it on PATH (Debian: chromium)');
  process.stderr.write('Installing chromium with apt-get\n');
  const env = { ...process.env, DEBIAN_FRONTEND: 'noninteractive' };
  await run('apt-get', ['update']);
  await run('apt-get', ['install', '-y', '--no-install-recommends', 'chromium'], { env });
  return '/usr/bin/chromium';
}
