// The library's consumer rejoins on its own, with no moment to commit first, and falls silent after a failed rejoin.
// These are the four requests of the classic group protocol; `KafkaSource` decides when to make them.
import {
  decodeConsumerProtocolAssignment,
  decodeConsumerProtocolSubscription,
  encodeConsumerProtocolAssignment,
  encodeConsumerProtocolSubscription,
  heartbeatV4,
  joinGroupV5,
  leaveGroupV3,
  syncGroupV3,
} from '@platformatic/kafka';
import type { Cluster, TopicLayout } from './cluster.ts';
import type { BrokerAddress } from './connection.ts';
import { hasCode, KafkaError, throwIfRefused } from './kafka-error.ts';
import { byTopic, type Committer, type TopicPartition } from './offsets.ts';
import { assignPartitions } from './assign-partitions.ts';

const PROTOCOL = 'roundrobin';

/** One generation of the group, as this member sees it. */
export interface Term extends Committer {
  readonly partitions: readonly TopicPartition[];
  /** The partition counts that were dealt out. Empty unless this member leads the group. */
  readonly dealt: ReadonlyMap<string, number>;
}

export function partitionCount(layout: TopicLayout | undefined): number {
  return layout instanceof KafkaError ? 0 : (layout?.length ?? 0);
}

export class Membership {
  readonly #cluster: Cluster;
  readonly #group: string;
  readonly #sessionTimeout: number;
  #coordinator: BrokerAddress | undefined;
  #memberId = '';
  #left = false;

  constructor(cluster: Cluster, group: string, sessionTimeout: number) {
    this.#cluster = cluster;
    this.#group = group;
    this.#sessionTimeout = sessionTimeout;
  }

  /** Runs `work` against the group's coordinator, which is looked up again after any failure. */
  async atCoordinator<Result>(work: (broker: BrokerAddress) => Promise<Result>): Promise<Result> {
    try {
      return await work((this.#coordinator ??= await this.#cluster.coordinator(this.#group)));
    } catch (error) {
      this.#coordinator = undefined;
      throw error;
    }
  }

  /** Resolves once every member has joined and the partitions are dealt. */
  join(topics: readonly string[]): Promise<Term> {
    const [group, timeout] = [this.#group, this.#sessionTimeout];
    const metadata = encodeConsumerProtocolSubscription({ version: 0, topics: [...topics] });
    const protocols = [{ name: PROTOCOL, metadata }];
    return this.atCoordinator(async (broker) => {
      const route = { broker, lane: 'join', hold: timeout };
      const ask = async () => {
        if (this.#left) throw new Error(`Kafka group ${group} has been left`);
        const request = [group, timeout, timeout, this.#memberId, null, 'consumer'] as const;
        return this.#cluster.call(route, joinGroupV5.api, ...request, protocols);
      };
      let joined = await ask();
      if (hasCode(new KafkaError(joined.errorCode, group), 'MEMBER_ID_REQUIRED')) {
        this.#memberId = joined.memberId!;
        joined = await ask();
      }
      this.#check(joined.errorCode);

      const { generationId: generation } = joined;
      const memberId = (this.#memberId = joined.memberId!);
      const { dealt, assignments } = await this.#deal(joined.members);
      const request = [group, generation, memberId, null, null, null] as const;
      const synced = await this.#cluster.call(route, syncGroupV3.api, ...request, assignments);
      this.#check(synced.errorCode);
      const partitions = decodeConsumerProtocolAssignment(synced.assignment).assignedPartitions.flatMap((assigned) =>
        assigned.partitions.map((partition) => ({ topic: assigned.topic, partition })),
      );
      return { memberId, generation, partitions, dealt };
    });
  }

  heartbeat({ generation, memberId }: Term): Promise<void> {
    return this.atCoordinator(async (broker) => {
      const route = { broker, lane: 'group' };
      this.#check((await this.#cluster.call(route, heartbeatV4.api, this.#group, generation, memberId)).errorCode);
    });
  }

  async leave(): Promise<void> {
    this.#left = true;
    if (!this.#memberId) return;
    const members = [{ memberId: this.#memberId }];
    await this.atCoordinator((broker) =>
      this.#cluster.call({ broker, lane: 'group' }, leaveGroupV3.api, this.#group, members),
    );
  }

  /** Only the leader is told the members, so the others deal nothing. */
  async #deal(members: joinGroupV5.JoinGroupResponse['members']) {
    const subscribers = members.map(({ memberId, metadata }) => ({
      memberId,
      topics: decodeConsumerProtocolSubscription(metadata!).topics,
    }));
    const topics = [...new Set(subscribers.flatMap((subscriber) => subscriber.topics))].sort();
    const layouts = topics.length > 0 ? await this.#cluster.layout(topics) : undefined;
    const dealt = new Map(topics.map((topic) => [topic, partitionCount(layouts?.get(topic))]));
    const assignments = [...assignPartitions(subscribers, dealt)].map(([memberId, held]) => {
      const assignedPartitions = byTopic(held).map(([topic, entries]) => ({
        topic,
        partitions: entries.map(({ partition }) => partition),
      }));
      return { memberId, assignment: encodeConsumerProtocolAssignment({ version: 0, assignedPartitions }) };
    });
    return { dealt, assignments };
  }

  #check(errorCode: number): void {
    try {
      throwIfRefused(errorCode, `group ${this.#group}`);
    } catch (error) {
      if (hasCode(error, 'UNKNOWN_MEMBER_ID')) this.#memberId = '';
      throw error;
    }
  }
}
