import { watchFile } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import { loadConfig } from '../topology/config/config-file.ts';
import type { Config } from '../topology/config/config.ts';
import { TUNING_KEYS } from '../topology/config/schema.ts';
import type { Topology } from '../topology/topology.ts';
import type { Worker } from '../topology/worker.ts';

/** Polling follows a symlink that is swapped, as Kubernetes does with a ConfigMap. */
const POLL_MS = 1000;

/** Retunes the worker on SIGHUP and when the file changes. */
export function watchConfig(worker: Worker, path: string | undefined, topologies: readonly Topology[]): void {
  const { logger, config: started } = worker.engine;
  let reloading = Promise.resolve();
  const reload = () => {
    reloading = reloading.then(async () => {
      try {
        const config = await loadConfig(path, topologies, { reload: true });
        worker.tune(config);
        logger.info('config reloaded');
        if (!isDeepStrictEqual(fixedSettings(config), fixedSettings(started))) {
          logger.warn(`config changes other than ${TUNING_KEYS.join(', ')} need a restart`);
        }
      } catch (err) {
        logger.error({ err }, 'config refused; the old settings stay');
      }
    });
  };
  process.on('SIGHUP', reload);
  if (path !== undefined) watchFile(path, { interval: POLL_MS, persistent: false }, reload);
}

function fixedSettings({ settings }: Config): unknown {
  const untuned = Object.fromEntries(TUNING_KEYS.map((key) => [key, undefined]));
  return {
    ...settings,
    topologies: Object.values(settings.topologies).map((topology) => ({ ...topology, ...untuned })),
  };
}
