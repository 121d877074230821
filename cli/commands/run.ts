import { Command } from 'commander';
import { requireRedisIfNeeded } from '../../topology/engine.ts';
import { Worker } from '../../topology/worker.ts';
import { watchConfig } from '../config-watch.ts';
import { kafkaOf, openContext, withEngine, type CommonFlags } from '../context.ts';
import { httpSettings } from '../../server/settings.ts';
import { traceSettings } from '../../server/telemetry/trace-settings.ts';

interface Flags extends CommonFlags {
  readonly createTopics?: boolean;
  readonly migrate: boolean;
}

export function runCommand(): Command {
  return new Command('run')
    .description('run the worker on DATABASE_URL, KAFKA_BROKERS and, optionally, REDIS_URL')
    .option('--create-topics', 'create the source, output and DLQ topics that are missing')
    .option('--no-migrate', 'leave the schema as it is')
    .action(run);
}

async function run(flags: Flags): Promise<void> {
  const context = await openContext(flags, 'info');
  const { config, logger } = context;
  const kafka = kafkaOf(config);
  requireRedisIfNeeded(config, Boolean(process.env.REDIS_URL), 'set REDIS_URL');
  const http = httpSettings(process.env);
  const traces = traceSettings(process.env);
  // The server and the tracing SDK are loaded late, so that nothing waits for what it does not use.
  const { createServer, listen } = await import('../../server/server.ts');

  await withEngine(context, async (engine) => {
    const worker = new Worker(engine, {
      kafka,
      migrate: flags.migrate,
      createTopics: flags.createTopics ?? config.settings.kafka.createTopics,
    });
    stopOnSignals(worker);
    const stopTracing = traces && (await import('../../server/telemetry/tracing.ts')).startTracing(engine, traces);
    const server = createServer(worker, http.adminToken);
    const unwatch = watchConfig(worker, flags);
    try {
      logger.info({ port: await listen(server, http) }, 'http listening');
      await worker.run();
    } finally {
      unwatch();
      await Promise.all([server.close(), stopTracing?.()]);
    }
  });
  logger.info('worker stopped');
  // A frozen server never answers the closing of its sockets.
  process.exit(0);
}

function stopOnSignals(worker: Worker): void {
  const { config, logger } = worker.engine;
  for (const signal of ['SIGTERM', 'SIGINT']) {
    process.on(signal, () => {
      if (worker.phase === 'stopping') return;
      logger.info({ signal }, 'stopping');
      worker.stop();
      setTimeout(() => {
        // Nothing is lost: what did not commit is read again.
        logger.warn('shutdownTimeout has passed; leaving the work in flight to the next worker');
        process.exit(0);
      }, config.settings.shutdownTimeout);
    });
  }
}
