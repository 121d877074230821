import type { Database } from '../../core/database.ts';
import { UsageError } from '../../core/errors.ts';
import { KafkaAdmin } from '../../kafka/admin.ts';
import { pendingMigrations } from '../../state/migrate.ts';
import type { ActiveTopology, Config } from '../../topology/config/config.ts';
import type { Engine } from '../../topology/engine.ts';
import { groupStatuses, type GroupStatus } from '../../topology/status.ts';
import { kafkaOf, openContext, openDatabase, withEngine, type CommonFlags } from '../context.ts';

/** Someone is waiting for the answer, and "Kafka is silent" is one. */
const LOOK_TIMEOUT_MS = 10_000;

/** Runs `work` on DATABASE_URL, if its schema is up to date. */
export async function onDatabase<Result>(config: Config, work: (database: Database) => Promise<Result>) {
  const database = openDatabase(config);
  try {
    await requireSchema({ config, database });
    return await work(database);
  } finally {
    await database.close();
  }
}

/** The same with the pipelines. Their outcomes are the command's result, so they are not logged by default. */
export async function onEngine<Result>(flags: CommonFlags, work: (engine: Engine) => Promise<Result>) {
  return withEngine(await openContext(flags, 'error'), async (engine) => {
    await requireSchema(engine);
    return work(engine);
  });
}

/** Kafka being down, or not named at all, is each group's `problem`. */
export async function lookAtGroups(config: Config, topologies: readonly ActiveTopology[]): Promise<GroupStatus[]> {
  if (!process.env.KAFKA_BROKERS) {
    const problem = 'KAFKA_BROKERS is not set';
    return topologies.map(({ name, group }) => ({ topology: name, group, partitions: [], problem }));
  }
  const kafka = kafkaOf(config);
  const admin = new KafkaAdmin({ ...kafka, requestTimeout: Math.min(kafka.requestTimeout, LOOK_TIMEOUT_MS) });
  return groupStatuses(admin, topologies).finally(() => admin.close());
}

async function requireSchema({ config, database }: Pick<Engine, 'config' | 'database'>): Promise<void> {
  if ((await pendingMigrations(database, config.migrations)).length > 0)
    throw new UsageError('The schema in DATABASE_URL is not up to date: check the URL, or run `pin-stream migrate`');
}
