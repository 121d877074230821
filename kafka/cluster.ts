import { setMaxListeners } from 'node:events';
import {
  AuthenticationError,
  Connection,
  findCoordinatorV2,
  findErrorBy,
  metadataV9,
  ResponseError,
  type API,
} from '@platformatic/kafka';
import type { BrokerAddress, KafkaConnection } from './connection.ts';
import { KafkaError, throwIfRefused } from './kafka-error.ts';

const CONNECT_TIMEOUT = 10_000;

/**
 * A broker answers one connection's requests strictly in turn, so requests that may be held for long (a poll, a
 * join, a write) each take a lane: a connection of their own to that broker.
 */
export interface Route {
  readonly broker: BrokerAddress;
  readonly lane?: string;
  /** Milliseconds for which the broker may rightly hold the lane's requests. */
  readonly hold?: number;
}

export interface Leader {
  readonly broker: BrokerAddress;
  readonly epoch: number;
}

/** The leader of each partition, by its number, or why the topic cannot be used. */
export type TopicLayout = readonly (Leader | undefined)[] | KafkaError;

interface Link {
  readonly connection: Connection;
  readonly ready: Promise<void>;
  connecting: boolean;
}

/**
 * Connections to a cluster's brokers, made on demand and replaced when they break. Nothing here retries.
 * The request versions in use are those that Kafka 2.4 to 4.2 all accept.
 */
export class Cluster {
  readonly #settings: KafkaConnection;
  readonly #links = new Map<string, Link>();
  readonly #closing = new AbortController();
  /** Brokers to ask about the cluster, the last one that answered first. */
  #known: readonly BrokerAddress[];

  constructor(settings: KafkaConnection) {
    this.#settings = settings;
    this.#known = settings.brokers;
    setMaxListeners(0, this.closed);
  }

  get closed(): AbortSignal {
    return this.#closing.signal;
  }

  /** Rejects only when there is no answer. The caller checks the answer's error codes. */
  async call<Args extends unknown[], Answer>(route: Route, api: API<Args, Answer>, ...args: Args): Promise<Answer> {
    try {
      const { connection, ready } = this.#link(route);
      await ready;
      return await api.async(connection, ...args);
    } catch (error) {
      if (error instanceof ResponseError) return error.response as Answer;
      const broker = `Kafka broker ${addressOf(route.broker)}`;
      if (findErrorBy(error as Error, 'code', AuthenticationError.code)) {
        const advice = 'check KAFKA_SASL_MECHANISM, KAFKA_SASL_USERNAME and KAFKA_SASL_PASSWORD';
        throw new Error(`${broker}: SASL authentication failed; ${advice}`);
      }
      throw new Error(broker, { cause: error });
    }
  }

  /** Asks afresh, and never creates a topic. */
  async layout(topics: readonly string[]): Promise<Map<string, TopicLayout>> {
    const answer = await this.#metadata(topics);
    const brokers = new Map(answer.brokers.map((broker) => [broker.nodeId, broker]));
    const layouts = new Map<string, TopicLayout>();
    for (const { name, errorCode, partitions } of answer.topics) {
      const leaders = partitions
        .toSorted((a, b) => a.partitionIndex - b.partitionIndex)
        .map(({ leaderId, leaderEpoch: epoch }) => {
          const broker = brokers.get(leaderId);
          return broker && { broker, epoch };
        });
      layouts.set(name!, errorCode === 0 ? leaders : new KafkaError(errorCode, `topic ${name}`));
    }
    return layouts;
  }

  async controller(): Promise<BrokerAddress> {
    const { brokers, controllerId } = await this.#metadata([]);
    return brokers.find(({ nodeId }) => nodeId === controllerId) ?? this.#known[0]!;
  }

  async coordinator(group: string): Promise<BrokerAddress> {
    const { coordinators } = await this.#callAny(findCoordinatorV2.api, 0, [group]);
    const coordinator = coordinators[0]!;
    throwIfRefused(coordinator.errorCode, `group ${group}`);
    return coordinator;
  }

  /** Fails the requests in flight, and all later ones. */
  close(): void {
    this.#closing.abort(new Error('the client is closed'));
    for (const { connection } of this.#links.values()) hangUp(connection);
    this.#links.clear();
  }

  async #metadata(topics: readonly string[]) {
    const answer = await this.#callAny(metadataV9.api, [...new Set(topics)], false);
    this.#known = distinct([this.#known[0]!, ...answer.brokers, ...this.#settings.brokers]);
    return answer;
  }

  async #callAny<Args extends unknown[], Answer>(api: API<Args, Answer>, ...args: Args): Promise<Answer> {
    let failure: unknown;
    for (const broker of this.#known) {
      try {
        const answer = await this.call({ broker }, api, ...args);
        this.#known = distinct([broker, ...this.#known]);
        return answer;
      } catch (error) {
        failure ??= error;
      }
    }
    throw failure;
  }

  #link({ broker, lane = '', hold = 0 }: Route): Link {
    this.closed.throwIfAborted();
    const key = `${addressOf(broker)}/${lane}`;
    const old = this.#links.get(key);
    if (old && (old.connecting || ['connected', 'reauthenticating'].includes(old.connection.status))) return old;
    if (old) hangUp(old.connection);

    const { clientId, tls, sasl, requestTimeout } = this.#settings;
    const connection = new Connection(clientId, {
      tls,
      sasl: sasl && { ...sasl, lazyReauthentication: true },
      connectTimeout: Math.min(requestTimeout, CONNECT_TIMEOUT),
      requestTimeout: requestTimeout + hold,
    });
    // The same errors reach the requests that they fail.
    connection.on('error', () => {});
    const ready = Promise.resolve(connection.connect(broker.host, broker.port)).finally(() => {
      link.connecting = false;
    });
    const link: Link = { connection, ready, connecting: true };
    this.#links.set(key, link);
    return link;
  }
}

export function addressOf({ host, port }: BrokerAddress): string {
  return `${host}:${port}`;
}

/** The leaders of a topic's partitions. Throws if the topic is missing or forbidden. */
export function leadersOf(layouts: Map<string, TopicLayout>, topic: string): readonly (Leader | undefined)[] {
  const layout = layouts.get(topic) ?? new KafkaError('UNKNOWN_TOPIC_OR_PARTITION', `topic ${topic}`);
  if (layout instanceof KafkaError) throw layout;
  return layout;
}

export function leaderOf(layouts: Map<string, TopicLayout>, topic: string, partition: number): Leader {
  const leader = leadersOf(layouts, topic)[partition];
  if (!leader) throw new KafkaError('LEADER_NOT_AVAILABLE', `topic ${topic}, partition ${partition}`);
  return leader;
}

function distinct(brokers: BrokerAddress[]): BrokerAddress[] {
  return [...new Map(brokers.map((broker) => [addressOf(broker), broker])).values()];
}

/** `close` alone would wait for a frozen peer to take what is still unsent. */
function hangUp(connection: Connection): void {
  connection.close(() => {});
  connection.socket.destroy();
}
