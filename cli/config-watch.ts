import { unwatchFile, watchFile } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import type { Config } from '../topology/config/config.ts';
import { TUNING_KEYS } from '../topology/config/schema.ts';
import type { Worker } from '../topology/worker.ts';
import { readConfig, type CommonFlags } from './context.ts';

/** Polling follows a symlink that is swapped, as Kubernetes does with a ConfigMap. */
const POLL_MS = 1000;

/** Retunes the worker on SIGHUP and when the file changes. Returns a function that ends the watch. */
export function watchConfig(worker: Worker, flags: CommonFlags): () => void {
  const { logger, config: started } = worker.engine;
  let reloading = Promise.resolve();
  const reload = () => {
    reloading = reloading.then(async () => {
      try {
        const config = await readConfig(flags, { reload: true });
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
  const path = flags.config;
  if (path !== undefined) watchFile(path, { interval: POLL_MS }, reload);
  return () => {
    if (path !== undefined) unwatchFile(path, reload);
  };
}

function fixedSettings({ settings }: Config): unknown {
  const untuned = Object.fromEntries(TUNING_KEYS.map((key) => [key, undefined]));
  return {
    ...settings,
    topologies: Object.values(settings.topologies).map((topology) => ({ ...topology, ...untuned })),
  };
}
