import { KafkaAdmin } from '../core/kafka/admin.ts';
import type { KafkaConnection } from '../core/kafka/connection.ts';
import { persist, repeat, type Persistence } from '../core/repeat.ts';
import { KafkaPublisher } from '../sinks/kafka/kafka-publisher.ts';
import { Relay } from '../sinks/relay.ts';
import { KafkaSource } from '../sources/kafka/kafka-source.ts';
import { migrate, pendingMigrations } from '../state/migrate.ts';
import { overfullTopics } from '../state/outbox.ts';
import { prune } from '../state/prune.ts';
import { endStalledSessions } from '../state/stalled-sessions.ts';
import type { Config } from './config/config.ts';
import type { Engine } from './engine.ts';
import { Runner } from './runner.ts';
import { tryWaitingEvents } from './waker.ts';

const WAKE_POLL_MS = 700;
const OUTBOX_POLL_MS = 250;
const PRUNE_STEP_MS = 100;
const PRUNE_REST_MS = 60_000;

export interface WorkerOptions {
  readonly kafka: KafkaConnection;
  readonly migrate: boolean;
  readonly createTopics: boolean;
}

/** The long-running process: a consumer group per topology, the relay, and the chores. It outlives any outage. */
export class Worker {
  readonly engine: Engine;
  readonly runners: readonly Runner[];
  readonly relay: Relay;
  readonly #options: WorkerOptions;
  readonly #sources: readonly KafkaSource[];
  readonly #publisher: KafkaPublisher;
  readonly #stopping = new AbortController();
  readonly #relayStopping = new AbortController();
  #phase: 'migrating' | 'creating topics' | 'running' | 'stopping' = 'migrating';
  #outboxMayBeFull = true;

  constructor(engine: Engine, options: WorkerOptions) {
    const { config, database, logger } = engine;
    const { kafka, outbox, retry: backoff } = config.settings;
    const connection = options.kafka;
    this.engine = engine;
    this.#options = options;
    this.runners = config.topologies.map((topology) => new Runner(engine, topology));
    this.#sources = config.topologies.map(
      ({ name, group, pipelines, settings: { startFrom } }) =>
        new KafkaSource({
          connection,
          group,
          topics: pipelines.map(({ topic }) => topic),
          startFrom,
          sessionTimeout: kafka.sessionTimeout,
          backoff,
          logger: logger.child({ topology: name }),
        }),
    );
    this.#publisher = new KafkaPublisher({
      connection,
      partitioner: kafka.partitioner,
      maxRecordBytes: kafka.maxRecordBytes,
    });
    this.relay = new Relay(database, this.#publisher, outbox.lease, {
      backoff,
      logger,
      signal: this.#relayStopping.signal,
    });
    engine.processor.reports$.subscribe(({ results }) => {
      if (!results.some(({ published, code }) => published > 0 || code)) return;
      this.#outboxMayBeFull = true;
      this.relay.nudge();
    });
  }

  get phase(): 'migrating' | 'creating topics' | 'running' | 'stopping' {
    return this.#phase;
  }

  /** Why Kafka is not usable now, if it is not. */
  kafkaProblem(): string | undefined {
    return this.#sources.map((source) => source.problem()).find(Boolean);
  }

  /** Takes over `batch`, `concurrency`, `buffer`, `maxRate` and `paused`. */
  tune({ topologies }: Config): void {
    for (const { name, settings } of topologies)
      this.runners.find(({ topology }) => topology.name === name)?.tune(settings);
  }

  /** Resolves after `stop`, once what was in flight is committed and the groups are left. */
  async run(): Promise<void> {
    const { config, database, logger } = this.engine;
    const persistence = { backoff: config.settings.retry, logger, signal: this.#stopping.signal };
    await persist('migrate', persistence, () =>
      (this.#options.migrate ? migrate : pendingMigrations)(database, config.migrations),
    );
    this.#enter('creating topics');
    if (this.#options.createTopics) await persist('create topics', persistence, () => this.#createTopics());
    this.#enter('running');
    if (this.#phase !== 'running') return;

    this.runners.forEach((runner, index) => this.#sources[index]?.start((feed) => runner.assign(feed)));
    logger.info({ topologies: config.topologies.map(({ name }) => name) }, 'worker started');
    const relaying = this.relay.run();
    await Promise.all(this.#chores(persistence));

    await Promise.all(this.runners.map((runner) => runner.stop()));
    this.#relayStopping.abort();
    await Promise.all([...this.#sources.map((source) => source.stop()), relaying]);
    await this.#publisher.close();
  }

  stop(): void {
    this.#phase = 'stopping';
    this.#stopping.abort();
    for (const runner of this.runners) void runner.stop();
  }

  #enter(phase: Worker['phase']): void {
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

  #chores(persistence: Persistence): Promise<void>[] {
    const { config, database, logger } = this.engine;
    const { retention, postgres } = config.settings;
    return [
      repeat('try waiting events', persistence, async () => ((await this.#tryWaiting()) ? 0 : WAKE_POLL_MS)),
      repeat('measure the outbox', persistence, () => this.#holdForOutbox().then(() => OUTBOX_POLL_MS)),
      repeat('prune', persistence, async () => {
        const more = await database.transaction((sql) => prune(sql, retention));
        return more ? PRUNE_STEP_MS : Math.min(PRUNE_REST_MS, retention.inbox, retention.deadLetters);
      }),
      repeat('look for stalled sessions', persistence, async () => {
        const sessions = await endStalledSessions(database);
        if (sessions > 0) logger.warn({ sessions }, "ended a frozen worker's database sessions");
        return postgres.idleTransactionTimeout / 2;
      }),
    ];
  }

  #tryWaiting(): Promise<boolean> {
    const wakeable = this.runners.flatMap((runner) =>
      runner.topology.pipelines
        .filter((pipeline) => !runner.hold(pipeline))
        .map((pipeline) => ({ pipeline, maxEvents: runner.tuning.batch.maxEvents })),
    );
    return tryWaitingEvents(this.engine, wakeable);
  }

  async #holdForOutbox(): Promise<void> {
    if (!this.#outboxMayBeFull) return;
    const { config, database } = this.engine;
    const topics = new Set(
      config.topologies.flatMap(({ pipelines }) => pipelines.flatMap(({ publishes }) => publishes)),
    );
    this.#outboxMayBeFull = false;
    const overfull = await overfullTopics(database, [...topics], config.settings.outbox.limit).catch(
      (error: unknown) => {
        this.#outboxMayBeFull = true;
        throw error;
      },
    );
    if (overfull.length > 0) this.#outboxMayBeFull = true;
    for (const runner of this.runners) runner.holdFor(overfull);
  }
}
