import { once } from 'node:events';
import { pause } from '../core/backoff.ts';
import { KafkaAdmin } from '../kafka/admin.ts';
import type { KafkaConnection } from '../kafka/connection.ts';
import { retryUntilDone } from '../core/repeat.ts';
import { KafkaPublisher } from '../sinks/kafka-publisher.ts';
import { Relay } from '../sinks/relay.ts';
import { KafkaSource } from '../sources/kafka-source.ts';
import { migrate, pendingMigrations } from '../state/migrate.ts';
import { runChores } from './chores.ts';
import type { Config } from './config/config.ts';
import type { Engine } from './engine.ts';
import { fillsOutbox } from './report.ts';
import { Runner } from './runner.ts';

/** The share of `shutdownTimeout` that work in flight may take. The rest is for committing and leaving the groups. */
const FINISHING_SHARE = 0.75;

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
  readonly relay: Relay;
  readonly #options: WorkerOptions;
  readonly #sources: readonly KafkaSource[];
  readonly #publisher: KafkaPublisher;
  readonly #stopping = new AbortController();
  readonly #relayStopping = new AbortController();
  #phase: Phase = 'migrating';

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
    engine.processor.reports$.subscribe((report) => fillsOutbox(report) && this.relay.nudge());
  }

  get phase(): Phase {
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
    const retryOptions = { backoff: config.settings.retry, logger, signal: this.#stopping.signal };
    await retryUntilDone('migrate', retryOptions, () =>
      (this.#options.migrate ? migrate : pendingMigrations)(database, config.migrations),
    );
    this.#enter('creating topics');
    if (this.#options.createTopics) await retryUntilDone('create topics', retryOptions, () => this.#createTopics());
    this.#enter('running');
    if (this.#phase !== 'running') return;

    this.runners.forEach((runner, index) => this.#sources[index]?.start((feed) => runner.assign(feed)));
    logger.info({ topologies: config.topologies.map(({ name }) => name) }, 'worker started');
    const relaying = this.relay.run();
    const chores = runChores(this.engine, this.runners, retryOptions);
    // Only a wrongly declared pipeline fails a chore. The worker then stops like any other, and says why.
    let failure: Error | undefined;
    await Promise.race([chores, once(this.#stopping.signal, 'abort')]).catch((error: Error) => (failure = error));
    this.stop();

    // A batch that outlasts its time commits no offset, so its partition's next owner reads it again.
    const finished = new AbortController();
    await Promise.race([
      Promise.allSettled([chores, ...this.runners.map((runner) => runner.stop())]).finally(() => finished.abort()),
      pause(config.settings.shutdownTimeout * FINISHING_SHARE, finished.signal),
    ]);
    this.#relayStopping.abort();
    await Promise.all([...this.#sources.map((source) => source.stop()), relaying]);
    await this.#publisher.close();
    if (failure) throw failure;
  }

  stop(): void {
    this.#phase = 'stopping';
    this.#stopping.abort();
    for (const runner of this.runners) void runner.stop();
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
