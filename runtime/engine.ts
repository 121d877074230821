import type { Database } from '../core/postgres/database.ts';
import { UsageError } from '../core/errors.ts';
import type { Logger } from '../core/logger.ts';
import { connectRedis, type RedisClient } from '../core/redis.ts';
import { secretOf, type Secret } from '../core/secret.ts';
import { RedisMarks } from '../state/inbox/redis-marks.ts';
import { Processor } from './batch/processor.ts';
import type { ActiveTopology, Config } from '../topology/config/config.ts';
import { openDatabase } from './connections.ts';
import { logOutcomes } from './event-log.ts';
import { warnOfRedis } from './redis-warnings.ts';
import { Scheduler } from './scheduler.ts';

/** The pipelines with their stores, and no broker. The worker, `replay` and the repair commands all run on one. */
export interface Engine {
  readonly config: Config;
  readonly logger: Logger;
  readonly database: Database;
  readonly redis: RedisClient | undefined;
  readonly marks: RedisMarks | undefined;
  readonly processor: Processor;
  /** By topic. Whoever reads one says here how its partitions are counted. */
  readonly partitionCounts: Map<string, () => Promise<number>>;
  /** The one scheduler that the topology has in this engine. */
  schedulerOf(this: void, topology: ActiveTopology): Scheduler;
  /** Closes the database too. */
  close(): Promise<void>;
}

export async function openEngine(
  given: Pick<Engine, 'config' | 'logger' | 'database'> & {
    redisUrl?: Secret;
    redisSource?: string;
    schemaRegistryUrl?: Secret;
  },
): Promise<Engine> {
  const { config, logger, database, redisUrl, redisSource, schemaRegistryUrl } = given;
  const { redis: limits, retention } = config.settings;
  const closeDatabase = (error: Error) => database.close().then(() => Promise.reject(error));
  try {
    if (schemaRegistryUrl && topicNeedingRegistry(config)) config.schemaRegistry.connect(schemaRegistryUrl);
  } catch (error) {
    await closeDatabase(error as Error);
  }
  const redis = redisUrl ? await connectRedis(redisUrl, limits.timeout, redisSource).catch(closeDatabase) : undefined;
  if (redis) warnOfRedis(redis, logger);
  const marks = redis && new RedisMarks(redis, Math.min(limits.markTtl, Math.ceil(retention.inbox / 2)), logger);
  const partitionCounts: Engine['partitionCounts'] = new Map();
  const processor = new Processor({ database, redis, marks, partitionCounts }, logger);
  processor.reports$.subscribe((report) => logOutcomes(logger, config, report));
  const schedulers = new Map<string, Scheduler>();
  const schedulerOf = (topology: ActiveTopology) =>
    schedulers.get(topology.name) ??
    schedulers.set(topology.name, new Scheduler({ processor, logger }, topology)).get(topology.name)!;
  const close = async () => {
    redis?.disconnect();
    await database.close();
  };
  return { config, logger, database, redis, marks, processor, partitionCounts, schedulerOf, close };
}

/** On the servers that the environment names. */
export function engineOf(config: Config, logger: Logger, env: NodeJS.ProcessEnv): Promise<Engine> {
  const [redisUrl, schemaRegistryUrl] = [secretOf(env, 'REDIS_URL'), secretOf(env, 'SCHEMA_REGISTRY_URL')];
  const database = openDatabase(config, secretOf(env, 'DATABASE_URL'));
  return openEngine({ config, logger, database, redisUrl, schemaRegistryUrl });
}

/** The name of a topology that cannot run without Redis, if there is one. */
export function topologyNeedingRedis({ topologies }: Config): string | undefined {
  return topologies.find(writesToRedis)?.name;
}

export function writesToRedis({ pipelines }: ActiveTopology): boolean {
  return pipelines.some(({ declaration }) => declaration.state.needsRedis);
}

/** Refuses to go on without Redis if a topology writes to it. `cure` says how the caller takes its address. */
export function requireRedisIfNeeded(config: Config, isGiven: boolean, cure: string): void {
  const topology = topologyNeedingRedis(config);
  if (topology && !isGiven) throw new UsageError(`${topology} writes to Redis: ${cure}`);
}

function topicNeedingRegistry({ topologies }: Config): string | undefined {
  const pipelines = topologies.flatMap((topology) => topology.pipelines);
  return pipelines.flatMap(({ topic, wire }) => (wire.registry ? topic : wire.outputs.topics))[0];
}

/** The same for the schema registry. */
export function requireRegistryIfNeeded(config: Config, isGiven: boolean, cure: string): void {
  const topic = topicNeedingRegistry(config);
  if (topic && !isGiven) throw new UsageError(`${topic} has format: registry: ${cure}`);
}
