import type { StreamEvent } from '../../core/event.ts';
import { isOutageError } from '../../core/failure.ts';
import type { Database } from '../../core/postgres/database.ts';
import { openEmbeddedDatabase } from '../../core/postgres/embedded-database.ts';
import { connectRedis, type RedisClient } from '../../core/redis.ts';
import { KafkaAdmin } from '../../kafka/client/admin.ts';
import { Cluster } from '../../kafka/client/cluster.ts';
import { migrate } from '../../state/migrate.ts';
import type { ActivePipeline, Config } from '../../topology/config/config.ts';
import { kafkaOf, openDatabase } from '../../runtime/connections.ts';
import { requireRedisIfNeeded, requireRegistryIfNeeded } from '../../runtime/engine.ts';
import { evictionProblems } from '../../runtime/positions/evictions.ts';
import { checkContracts, type Stores } from './contracts.ts';
import { error, orError, warning, type Finding } from './finding.ts';
import { checkGaps, checkMembers, checkPositions } from './groups.ts';
import { checkPartitioner } from './partitioner.ts';
import { checkPostgres } from './postgres.ts';
import { samplerOf, type Sampler } from './sample.ts';
import { checkTopics } from './topics.ts';

/** Someone is waiting for the answer, and "Kafka is silent" is one. */
const KAFKA_TIMEOUT_MS = 15_000;

type Area = 'Postgres' | 'Redis' | 'Kafka' | 'Contracts';

export interface Diagnosis {
  readonly findings: (Finding & { readonly area: Area })[];
  /** The records that went through each pipeline. One that is not listed was not checked. */
  readonly sampled: {
    readonly topology: string;
    readonly topic: string;
    readonly records: number;
    readonly rows: 'stored' | 'none';
  }[];
}

/** Checks the servers that `env` names, and changes nothing on them. A check that fails is a finding: it never rejects. */
export async function diagnose(config: Config, env: NodeJS.ProcessEnv, sampleSize: number): Promise<Diagnosis> {
  const visit = new Visit(config, env, sampleSize);
  try {
    await visit.run();
    return visit.diagnosis;
  } finally {
    await visit.close();
  }
}

/** Each area's checks leave what the later ones can use. */
class Visit {
  readonly diagnosis: Diagnosis = { findings: [], sampled: [] };
  readonly #config: Config;
  readonly #env: NodeJS.ProcessEnv;
  readonly #sampleSize: number;
  readonly #closers: (() => unknown)[] = [];
  #postgres: { database: Database; isReady: boolean } | undefined;
  #redis: RedisClient | undefined;
  #kafka: { sample: Sampler; readable: ReadonlyMap<string, number> } | undefined;
  #emptyDatabase: Promise<Database> | undefined;

  constructor(config: Config, env: NodeJS.ProcessEnv, sampleSize: number) {
    this.#config = config;
    this.#env = env;
    this.#sampleSize = sampleSize;
  }

  async run(): Promise<void> {
    await this.#check('Postgres', () => this.#checkPostgres(), 'Check DATABASE_URL, and that the server is up.');
    await this.#check('Redis', () => this.#checkRedis(), 'Check REDIS_URL, and that the server is up.');
    await this.#check(
      'Kafka',
      () => this.#checkKafka(),
      'Check the KAFKA_* variables, and that every broker is up and has a supported version.',
    );
    await this.#check('Contracts', () => this.#checkContracts(), 'Check SCHEMA_REGISTRY_URL.');
  }

  async close(): Promise<void> {
    await Promise.all(this.#closers.map(async (close) => close()));
  }

  async #check(area: Area, check: () => Promise<Finding[]>, cure: string): Promise<void> {
    const { findings } = this.diagnosis;
    for (const finding of await orError(check, cure))
      if (!findings.some(({ message }) => message === finding.message)) findings.push({ area, ...finding });
  }

  async #checkPostgres(): Promise<Finding[]> {
    const database = openDatabase(this.#config, this.#env.DATABASE_URL);
    this.#closers.push(() => database.close());
    const { findings, isReady } = await checkPostgres(database, this.#config);
    this.#postgres = { database, isReady };
    return findings;
  }

  async #checkRedis(): Promise<Finding[]> {
    const url = this.#env.REDIS_URL;
    requireRedisIfNeeded(this.#config, Boolean(url), 'set REDIS_URL');
    if (!url) return [];
    const redis = await connectRedis(url, Math.max(this.#config.settings.redis.timeout, 5000));
    this.#closers.push(() => redis.disconnect());
    const problem = await redis.problem();
    if (problem) throw new Error(`Redis cannot be used: ${problem}`);
    this.#redis = redis;
    return (await evictionProblems(redis, this.#config.topologies)).map((text) => error(text));
  }

  async #checkKafka(): Promise<Finding[]> {
    const { topologies, settings } = this.#config;
    const given = kafkaOf(this.#config, this.#env);
    const connection = { ...given, requestTimeout: Math.min(given.requestTimeout, KAFKA_TIMEOUT_MS) };
    const [cluster, admin] = [new Cluster(connection), new KafkaAdmin(connection)];
    this.#closers.push(
      () => cluster.close(),
      () => admin.close(),
    );
    const { findings, existing, readable } = await checkTopics(cluster, this.#config);
    const sample = samplerOf(connection, admin, this.#sampleSize);
    this.#kafka = { sample, readable };

    const { database } = this.#postgres ?? {};
    const groups = topologies.map((topology) =>
      orError(async () => {
        const topics = topology.pipelines.map(({ topic }) => topic).filter((topic) => existing.has(topic));
        const members = await checkMembers(cluster, admin, topology);
        if (!database) return members;
        const positions = await checkPositions(admin, database, topology, topics);
        return [...members, ...positions, ...(await checkGaps(admin, { database, redis: this.#redis }, topology))];
      }, `The group ${topology.group} was not checked: it needs Read and Describe in an ACL, and the grants on pin_stream.`),
    );
    const outputs = new Set(topologies.flatMap(({ pipelines }) => pipelines.flatMap(({ publishes }) => publishes)));
    const placements = [...outputs]
      .filter((topic) => existing.has(topic))
      .map(async (topic) => {
        const partitions = readable.get(topic);
        if (!partitions)
          return [
            warning(`The keys of ${topic} were not checked against kafka.partitioner: allow this login to Read it.`),
          ];
        return orError(
          () => checkPartitioner(sample, topic, partitions, settings.kafka.partitioner),
          `The keys of ${topic} were not checked: run again.`,
        );
      });
    return [...findings, ...(await Promise.all([...groups, ...placements])).flat()];
  }

  async #checkContracts(): Promise<Finding[]> {
    const [config, kafka, registryUrl] = [this.#config, this.#kafka, this.#env.SCHEMA_REGISTRY_URL];
    requireRegistryIfNeeded(config, Boolean(registryUrl), 'set SCHEMA_REGISTRY_URL');
    const pipelines = config.topologies.flatMap((topology) => topology.pipelines);
    if (registryUrl && pipelines.some(({ wire }) => wire.registry ?? wire.outputs.topics[0]))
      config.schemaRegistry.connect(registryUrl);
    const findings = [];
    for (const pipeline of pipelines) {
      const { topology, topic, declaration } = pipeline;
      // What is left out has been found already.
      if (!kafka?.readable.has(topic) || (declaration.state.needsRedis && !this.#redis)) continue;
      const check = async () => {
        const { records, findings: found } = await checkContracts(
          pipeline,
          kafka.sample(topic, 'newest'),
          () => this.#stores(),
          declaration.state.inspect && ((events) => this.#inspect(pipeline, events, kafka.readable.get(topic)!)),
        );
        this.diagnosis.sampled.push({ topology, topic, records, rows: this.#postgres?.isReady ? 'stored' : 'none' });
        return found;
      };
      findings.push(
        ...(await orError(
          check,
          `The records of ${topic} were not checked for ${topology}: mend that, and run again.`,
        )),
      );
    }
    return findings;
  }

  /** By the stored tables, even if the database is not ready. One that it lacks may be made by a migration. */
  async #inspect({ declaration }: ActivePipeline, events: readonly StreamEvent[], partitions: number) {
    const on = (sql: Database) =>
      declaration.state.inspect!(events, { sql, countPartitions: () => Promise.resolve(partitions) });
    try {
      return await on(this.#postgres?.database ?? (await this.#stores()).database);
    } catch (failure) {
      if (!isOutageError(failure)) throw failure;
      return on((await this.#stores()).database).catch(() => [failure.message]);
    }
  }

  /** Where the database is not ready for the rules, they run on an empty one in this process. */
  async #stores(): Promise<Stores> {
    const redis = this.#redis;
    if (this.#postgres?.isReady) return { database: this.#postgres.database, redis };
    this.#emptyDatabase ??= openEmbeddedDatabase().then(async (database) => {
      this.#closers.push(() => database.close());
      await migrate(database, this.#config.migrations);
      return database;
    });
    return { database: await this.#emptyDatabase, redis };
  }
}
