import { Database } from '../core/database.ts';
import { UsageError } from '../core/errors.ts';
import { kafkaConnection, type KafkaConnection } from '../kafka/connection.ts';
import { createLogger, type Logger, type LogLevel } from '../core/logger.ts';
import { builtInTopologies } from '../identity/topologies.ts';
import { loadConfig } from '../topology/config/config-file.ts';
import type { ActiveTopology, Config } from '../topology/config/config.ts';
import { openEngine, type Engine } from '../topology/engine.ts';

/** The flags that every command takes. */
export interface CommonFlags {
  readonly config?: string;
  readonly logLevel?: LogLevel;
}

export interface Context {
  readonly config: Config;
  readonly logger: Logger;
}

export function readConfig({ config }: CommonFlags, options?: { reload: boolean }): Promise<Config> {
  return loadConfig(config, builtInTopologies, options);
}

export async function openContext(flags: CommonFlags, defaultLevel: LogLevel = 'warn'): Promise<Context> {
  return { config: await readConfig(flags), logger: createLogger(flags.logLevel ?? defaultLevel) };
}

export function enabledTopology({ topologies }: Config, name: string): ActiveTopology {
  const topology = topologies.find((each) => each.name === name);
  if (topology) return topology;
  const enabled = topologies.map((each) => each.name).join(', ') || 'none';
  throw new UsageError(`The topology ${name} is not enabled in this config, which has: ${enabled}`);
}

export function openDatabase({ settings }: Config, url = process.env.DATABASE_URL): Database {
  if (!url)
    throw new UsageError('No database is given: set DATABASE_URL to postgres://USER:PASSWORD@HOST:PORT/DATABASE');
  return new Database(url, settings.postgres);
}

export function kafkaOf({ settings }: Config, brokers = process.env.KAFKA_BROKERS): KafkaConnection {
  return { ...kafkaConnection(brokers), requestTimeout: settings.kafka.requestTimeout };
}

/** Runs `work` on the database and the Redis that the environment names. */
export async function withEngine<Result>(context: Context, work: (engine: Engine) => Promise<Result>): Promise<Result> {
  const engine = await openEngine({
    ...context,
    database: openDatabase(context.config),
    redisUrl: process.env.REDIS_URL,
  });
  try {
    return await work(engine);
  } finally {
    await engine.close();
  }
}
