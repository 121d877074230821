import { once } from 'node:events';
import { atMost } from '../core/backoff.ts';
import { describeError } from '../core/describe-error.ts';
import { KafkaAdmin } from '../kafka/client/admin.ts';
import type { KafkaConnection } from '../kafka/client/connection.ts';
import { kafkaPace } from '../kafka/client/retry-pace.ts';
import { retryUntilDone } from '../core/repeat.ts';
import { KafkaPublisher } from '../sinks/kafka-publisher.ts';
import { Relay } from '../sinks/relay.ts';
import { KafkaSource } from '../sources/kafka-source.ts';
import { migrate, pendingMigrations, plannedMigrations } from '../state/migrate.ts';
import type { PositionStore } from '../state/positions/position-store.ts';
import { announceTopics } from '../state/topics.ts';
import { announceTopology } from '../state/topologies.ts';
import { checkTables } from './check-tables.ts';
import { runChores } from './chores.ts';
import { knownTopics, type ActiveTopology, type Config } from '../topology/config/config.ts';
import { contextOf } from './context.ts';
import { writesToRedis, type Engine } from './engine.ts';
import { MemoryBudget } from './lanes/memory-budget.ts';
import { Overtaker } from './overtaker.ts';
import { PauseWatch } from './pause-watch.ts';
import { EvictionWatch } from './positions/evictions.ts';
import { PositionKeeper } from './positions/keeper.ts';
import { Recoveries } from './positions/recovery.ts';
import { positionStore } from './positions/store.ts';
import { fillsOutbox } from '../topology/report.ts';
import { Runner } from './runner.ts';

/** The shares of `shutdownTimeout` for work in flight and for the relay's last page. The rest is for leaving the groups. */
const FINISHING_SHARE = 0.7;
const LAST_PAGE_SHARE = 0.05;

/** Kafka is to learn of a checkpoint before its events leave, but a silent coordinator must not hold up a block. */
const CHECKPOINT_WAIT_MS = 1000;

type Phase = 'migrating' | 'creating topics' | 'running' | 'stopping';

export interface WorkerOptions {
  readonly kafka: KafkaConnection;
  readonly migrate: boolean;
  readonly createTopics: boolean;
}

/** The long-running process: a consumer group per topology, the relay, and the chores. It outlives any outage. */
export class Worker {
  readonly engine: Engine;
  readonly runners: readonly Runner[];
  /** In the order of `runners`. */
  readonly keepers: readonly PositionKeeper[];
  /** By name, for the topologies that write to Redis. */
  readonly evictions = new Map<string, EvictionWatch>();
  readonly relay: Relay;
  readonly pauseWatch: PauseWatch;
  readonly #options: WorkerOptions;
  readonly #recoveries: Recoveries;
  readonly #overtakers: readonly Overtaker[];
  readonly #publisher: KafkaPublisher;
  readonly #stopping = new AbortController();
  readonly #relayStopping = new AbortController();
  readonly #leaving = new AbortController();
  #phase: Phase = 'migrating';

  constructor(engine: Engine, options: WorkerOptions) {
    const { config, database, logger } = engine;
    const { kafka, outbox, retry: backoff } = config.settings;
    const connection = options.kafka;
    this.engine = engine;
    this.#options = options;
    this.keepers = config.topologies.map((topology) => this.#keeperOf(topology));
    const budget = new MemoryBudget(config);
    this.runners = this.keepers.map((keeper) => new Runner(engine, keeper, budget, this.#stopping.signal));
    this.#overtakers = config.overtakers.map((topology) => {
      const index = config.topologies.findIndex(({ name }) => name === topology.declaration.overtakes);
      const overtaken = { keeper: this.keepers[index]!, partitions: () => this.runners[index]!.status() };
      return new Overtaker(engine, connection, topology, overtaken);
    });
    this.pauseWatch = new PauseWatch(engine, this.runners);
    this.#recoveries = new Recoveries(
      engine,
      contextOf(engine, () => connection),
    );
    this.#publisher = new KafkaPublisher({ connection, ...kafka });
    this.relay = new Relay(database, this.#publisher, outbox.lease, {
      backoff,
      logger,
      signal: this.#relayStopping.signal,
    });
    engine.processor.reports$.subscribe((report) => fillsOutbox(report) && this.relay.nudge());
    this.relay.onCheckpoint = () =>
      atMost(CHECKPOINT_WAIT_MS, Promise.all(this.#keepersIn('Postgres').map((keeper) => keeper.lookNow())));
  }

  get phase(): Phase {
    return this.#phase;
  }

  /** Why Kafka is not usable now, if it is not. */
  kafkaProblem(): string | undefined {
    return this.keepers.map(({ source }) => source.problem()).find(Boolean);
  }

  /** Names the output and dead-letter topics that are missing or forbidden, if there are any. */
  outputProblem(): string | undefined {
    return [...new Set(this.keepers.flatMap(({ source }) => source.outputProblems))].join('; ') || undefined;
  }

  /** Why this worker cannot vouch for a topology's positions now, if there is such a topology. */
  positionProblem(): string | undefined {
    for (const keeper of this.keepers) {
      const problem = this.positionProblemOf(keeper);
      if (problem) return `${keeper.topology.name}: ${problem}`;
    }
    return this.#phase === 'running' ? this.pauseWatch.problem : undefined;
  }

  /** Why this worker cannot vouch for a topology's keys in Redis, if there is such a topology. */
  evictionProblem(): string | undefined {
    return this.evictions
      .values()
      .map(({ problem, failure }) => problem ?? failure)
      .find(Boolean);
  }

  /** A recovery that fails holds its topology still, like any other halt. */
  isHalted(keeper: PositionKeeper): boolean {
    return Boolean(keeper.halt ?? (keeper.recovery && this.#recoveries.failures.get(keeper.topology.name)));
  }

  positionProblemOf(keeper: PositionKeeper): string | undefined {
    const failure = keeper.recovery && this.#recoveries.failures.get(keeper.topology.name);
    return failure ? `Its recovery fails: ${describeError(failure)}` : keeper.problem();
  }

  /** Takes over `batch`, `concurrency`, `buffer`, `maxRate` and `paused`. */
  tune({ topologies, overtakers }: Config): void {
    for (const each of this.#overtakers)
      each.topology = overtakers.find(({ name }) => name === each.topology.name) ?? each.topology;
    for (const { name, settings } of topologies)
      this.runners.find(({ topology }) => topology.name === name)?.tune(settings);
  }

  /** Resolves after `stop`, once what was in flight is committed and the groups are left. */
  async run(): Promise<void> {
    const { config, database, logger } = this.engine;
    const retryOptions = { backoff: config.settings.retry, logger, signal: this.#stopping.signal };
    let [relaying, chores] = [Promise.resolve(), Promise.resolve()];
    try {
      void this.pauseWatch.run(this.#stopping.signal);
      this.#startReading('Redis');
      await retryUntilDone('migrate', retryOptions, async () => {
        await (this.#options.migrate ? migrate : plannedMigrations)(database, config.migrations);
        // Steps that someone else is yet to run may add what the declarations name.
        if ((await pendingMigrations(database, config.migrations)).length === 0) await checkTables(this.engine);
        await this.#announce();
      });
      this.pauseWatch.readNow();
      this.#enter('creating topics');
      if (this.#options.createTopics) {
        const backoff = kafkaPace(retryOptions.backoff);
        await retryUntilDone('create topics', { ...retryOptions, backoff }, () => this.#createTopics());
      }
      this.#enter('running');
      if (this.#phase !== 'running') return;

      this.#startReading('Postgres');
      logger.info({ topologies: config.topologies.map(({ name }) => name) }, 'worker started');
      relaying = this.relay.run();
      const overtaking = this.#overtakers.map((each) => each.run(retryOptions));
      chores = Promise.all([runChores(this, this.#recoveries, retryOptions), ...overtaking]).then(() => {});
      await Promise.race([chores, once(this.#stopping.signal, 'abort')]);
    } finally {
      this.stop();
      // A batch that outlasts its time commits no offset, so its partition's next owner reads it again.
      const finishing = Promise.allSettled([chores, ...this.runners.map((runner) => runner.stop())]);
      await atMost(config.settings.shutdownTimeout * FINISHING_SHARE, finishing);
      this.#relayStopping.abort();
      await atMost(config.settings.shutdownTimeout * LAST_PAGE_SHARE, relaying);
      this.#leaving.abort();
      await Promise.all([...this.keepers.map(({ source }) => source.stop()), relaying]);
      await this.#publisher.close();
    }
  }

  stop(): void {
    this.#phase = 'stopping';
    this.#stopping.abort();
    for (const runner of this.runners) void runner.stop();
  }

  #keeperOf(topology: ActiveTopology): PositionKeeper {
    const { config, redis } = this.engine;
    const { name, group, pipelines } = topology;
    const logger = this.engine.logger.child({ topology: name });
    const store = positionStore(this.engine, topology);
    if (redis && writesToRedis(topology)) this.evictions.set(name, new EvictionWatch(redis, topology, store, logger));
    const source = new KafkaSource({
      connection: this.#options.kafka,
      group,
      topics: pipelines.map(({ topic }) => topic),
      outputs: pipelines.flatMap(({ publishes, deadLetterTopic }) => [...publishes, deadLetterTopic]),
      beforeFirstJoin: async () => {
        await this.#recoveries.beforeJoin(keeper);
        await this.evictions.get(name)?.look();
        await keeper.pinFirstStart();
      },
      sessionTimeout: config.settings.kafka.sessionTimeout,
      largestBatch: config.settings.memoryBudget,
      backoff: config.settings.retry,
      logger,
    });
    const keeper: PositionKeeper = new PositionKeeper(topology, source, store, logger);
    return keeper;
  }

  #keepersIn(store: PositionStore['name']): PositionKeeper[] {
    return this.keepers.filter(({ partitions }) => partitions.store.name === store);
  }

  #startReading(store: PositionStore['name']): void {
    for (const keeper of this.#keepersIn(store)) {
      const runner = this.runners[this.keepers.indexOf(keeper)]!;
      keeper.source.start((feed) => keeper.partitions.add(feed));
      void keeper.run((feed) => runner.assign(feed), this.#leaving.signal);
      void this.evictions.get(keeper.topology.name)?.run(this.#stopping.signal);
    }
  }

  async #announce(): Promise<void> {
    await announceTopics(this.engine.database, knownTopics(this.engine.config), 'worker');
    for (const { name: topology, group, pipelines } of this.engine.config.topologies) {
      const [reads, publishes] = [pipelines.map(({ topic }) => topic), pipelines.flatMap((each) => each.publishes)];
      await this.engine.database.transaction((sql) =>
        announceTopology(sql, {
          topology,
          group,
          pipelines: pipelines.map(({ pipeline }) => pipeline),
          reads,
          publishes,
        }),
      );
    }
  }

  #enter(phase: Phase): void {
    if (this.#phase !== 'stopping') this.#phase = phase;
  }

  async #createTopics(): Promise<void> {
    const { topologies, settings } = this.engine.config;
    const topics = topologies
      .flatMap(({ pipelines }) => pipelines)
      .flatMap(({ topic, publishes, deadLetterTopic }) => [topic, deadLetterTopic, ...publishes]);
    const admin = new KafkaAdmin(this.#options.kafka);
    try {
      await admin.createTopics([...new Set(topics)], settings.kafka);
    } finally {
      await admin.close();
    }
  }
}
