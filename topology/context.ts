import type { Redis } from 'ioredis';
import type { Database } from '../core/database.ts';
import type { Logger } from '../core/logger.ts';
import type { StreamRecord } from '../core/record.ts';
import type { KafkaConnection } from '../kafka/connection.ts';
import type { LetterFilter } from '../state/dead-letter-search.ts';
import type { ActiveTopology } from './config/config.ts';
import type { Engine } from './engine.ts';
import { resubmitLetters, type Resubmission } from './resubmit.ts';

/** A consumer group's unread records and its members, or why Kafka could not tell. */
export type LagReading = { readonly lag: number; readonly workers: number } | { readonly problem: string };

/** What an application's own commands, routes and hooks work with. */
export interface Context {
  readonly config: {
    /** Those that are enabled. */
    readonly topologies: readonly Pick<ActiveTopology, 'name' | 'settings'>[];
    /** The name on the cluster of a topic as declared. */
    readonly topicName: (declared: string) => string;
  };
  readonly logger: Logger;
  readonly database: Pick<Database, 'query' | 'transaction' | 'longTransaction'>;
  readonly redis: Redis | undefined;
  /** Reads a topic, named as declared, up to its present end. Each array is from one partition. */
  readTopic(
    this: void,
    topic: string,
    range?: { readonly from?: Date; readonly offsets?: ReadonlyMap<number, number> },
  ): AsyncIterable<StreamRecord[]>;
  /** Reads the lag of a topology, enabled here or not, anew for each value. It holds connections until you stop it. */
  watchLag(this: void, topology: string): AsyncGenerator<LagReading, never>;
  /** Sends the open dead letters that match through their pipelines again, each key's in version order. */
  resubmitLetters(this: void, filter: Omit<LetterFilter, 'status'>): Promise<Resubmission[]>;
}

/** `kafka` is called only by what needs a broker, so that the rest works without one. */
export function contextOf(engine: Engine, kafka: () => KafkaConnection): Context {
  const { config, logger, database, redis } = engine;
  return {
    config,
    logger,
    database,
    redis,
    async *readTopic(topic, range) {
      const { readTopics } = await import('../kafka/read-topic.ts');
      yield* readTopics(kafka(), [config.topicName(topic)], range);
    },
    async *watchLag(topology) {
      const { watchLag } = await import('./watch-lag.ts');
      return yield* watchLag(kafka, config, topology);
    },
    resubmitLetters: (filter) => resubmitLetters(engine, filter),
  };
}
