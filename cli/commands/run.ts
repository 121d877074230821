import { createLogger } from '../../core/logger.ts';
import { generalCommand } from '../command.ts';
import { watchConfig } from '../config-watch.ts';
import type { Invocation } from '../invocation.ts';

export default () =>
  generalCommand('run', 'run the worker on DATABASE_URL, KAFKA_BROKERS and, optionally, REDIS_URL', run, false)
    .option('--create-topics', 'create the source, output and DLQ topics that are missing')
    .option('--no-migrate', 'leave the schema as it is');

async function run({ program, flags, config }: Invocation, own: { createTopics?: boolean; migrate: boolean }) {
  const { runWorker } = await import('../../server/run-worker.ts');
  const logger = createLogger(flags.logLevel ?? 'info');
  const stopping = new AbortController();
  for (const signal of ['SIGTERM', 'SIGINT']) {
    process.on(signal, () => {
      if (!stopping.signal.aborted) logger.info({ signal }, 'stopping');
      stopping.abort();
    });
  }
  await runWorker(config, {
    ...own,
    name: program.name,
    env: process.env,
    ownsProcess: true,
    logger,
    signal: stopping.signal,
    onListening: (worker) => watchConfig(worker, flags.config, program.topologies),
  });
  // A frozen server never answers the closing of its sockets.
  process.exit(0);
}
