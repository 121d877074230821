import { readFile } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { parse } from 'yaml';
import { UsageError } from '../../core/errors.ts';
import type { Topology } from '../topology.ts';
import { resolveConfig, type Config } from './config.ts';

/**
 * Reads the optional YAML file. Every fault is a `UsageError` of one line. A `reload` also refuses an empty file, which
 * is what a file looks like while it is being rewritten.
 */
export async function loadConfig(
  path: string | undefined,
  builtIn: readonly Topology[],
  { reload = false } = {},
): Promise<Config> {
  if (path === undefined) return resolveConfig({}, builtIn);
  try {
    const text = new TextDecoder('utf-8', { fatal: true }).decode(await readFile(path));
    if (reload && text === '') throw new Error('it is empty');
    return await configOf(parse(text, { merge: true, logLevel: 'error' }), dirname(path), builtIn);
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    const cause = code === 'ERR_ENCODING_INVALID_ENCODED_DATA' ? 'save it as UTF-8' : message.split(/:?\n/, 1)[0];
    throw new UsageError(`Cannot use the config ${path}: ${cause}`);
  }
}

/** If the document names a module in `folder`, its topologies run, and the `builtIn` ones only where they are enabled. */
export async function configOf(document: unknown, folder: string, builtIn: readonly Topology[]): Promise<Config> {
  const { module } = (document ?? {}) as { module?: unknown };
  if (typeof module !== 'string' || module === '') return resolveConfig(document, builtIn);
  const own = await importTopologies(resolve(folder, module));
  const others = builtIn.filter((topology) => !own.includes(topology));
  return resolveConfig(document, [...own, ...others.map((topology) => ({ ...topology, enabled: false }))]);
}

async function importTopologies(path: string): Promise<Topology[]> {
  const exported = ((await import(pathToFileURL(path).href)) as { default?: unknown }).default;
  const topologies = [exported].flat() as (Partial<Topology> | undefined)[];
  if (topologies.some((topology) => typeof topology?.pipelines !== 'function' || !topology.options)) {
    throw new UsageError(`module: the default export of ${path} must be a topology() or an array of them`);
  }
  return topologies as Topology[];
}
