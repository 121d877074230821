// The library's consumer rejoins on its own, with no moment to commit first, and falls silent after a failed rejoin.
// These are the four requests of the classic group protocol; `KafkaSource` decides when to make them.
import {
  decodeConsumerProtocolAssignment,
  decodeConsumerProtocolSubscription,
  encodeConsumerProtocolAssignment,
  encodeConsumerProtocolSubscription,
  type joinGroupV5,
} from '@platformatic/kafka';
import { assignPartitions } from './assign-partitions.ts';
import type { Committer, Group } from './group.ts';
import { isCode } from './kafka-error.ts';
import { byTopic, type TopicPartition } from './offsets.ts';
import { HEARTBEAT, JOIN_GROUP, LEAVE_GROUP, SYNC_GROUP } from './requests.ts';

/** One generation of the group, as this member sees it. */
export interface Term extends Committer {
  readonly partitions: readonly TopicPartition[];
  /** The partition counts that were dealt out. Empty unless this member leads the group. */
  readonly dealt: ReadonlyMap<string, number>;
}

export class Membership {
  readonly #group: Group;
  readonly #sessionTimeout: number;
  #memberId = '';
  #left = false;

  constructor(group: Group, sessionTimeout: number) {
    this.#group = group;
    this.#sessionTimeout = sessionTimeout;
  }

  /** Resolves once every member has joined and the partitions are dealt. */
  async join(topics: readonly string[]): Promise<Term> {
    const [group, timeout] = [this.#group, this.#sessionTimeout];
    if (this.#left) throw new Error(`Kafka group ${group.name} has been left`);
    const route = { lane: 'join', hold: timeout };
    const metadata = encodeConsumerProtocolSubscription({ version: 0, topics: [...topics] });
    const join = [group.name, timeout, timeout, this.#memberId, null, 'consumer'] as const;
    const joined = await group.call(route, JOIN_GROUP, ...join, [{ name: 'roundrobin', metadata }]);
    const memberId = (this.#memberId = joined.memberId || this.#memberId);
    if (isCode(joined.errorCode, 'MEMBER_ID_REQUIRED')) return this.join(topics);
    this.#check(joined.errorCode);

    const { generationId: generation } = joined;
    const { dealt, assignments } = await this.#deal(joined.members);
    const synced = await group.call(route, SYNC_GROUP, group.name, generation, memberId, null, null, null, assignments);
    this.#check(synced.errorCode);
    return { memberId, generation, partitions: decodeAssignment(synced.assignment), dealt };
  }

  async heartbeat({ generation, memberId }: Term): Promise<void> {
    this.#check((await this.#group.call({}, HEARTBEAT, this.#group.name, generation, memberId)).errorCode);
  }

  async leave(): Promise<void> {
    this.#left = true;
    if (this.#memberId) await this.#group.call({}, LEAVE_GROUP, this.#group.name, [{ memberId: this.#memberId }]);
  }

  /** Only the leader is told the members, so the others deal nothing. */
  async #deal(members: joinGroupV5.JoinGroupResponse['members']) {
    const subscribers = members.map(({ memberId, metadata }) => ({
      memberId,
      topics: decodeConsumerProtocolSubscription(metadata!).topics,
    }));
    const topics = [...new Set(subscribers.flatMap((subscriber) => subscriber.topics))].sort();
    const layout = topics.length > 0 ? await this.#group.cluster.layout(topics) : undefined;
    const dealt = new Map(topics.map((topic) => [topic, layout!.partitionCount(topic)]));
    const assignments = [...assignPartitions(subscribers, dealt)].map(([memberId, held]) => ({
      memberId,
      assignment: encodeAssignment(held),
    }));
    return { dealt, assignments };
  }

  #check(errorCode: number): void {
    if (isCode(errorCode, 'UNKNOWN_MEMBER_ID')) this.#memberId = '';
    this.#group.check(errorCode);
  }
}

function encodeAssignment(held: readonly TopicPartition[]): Buffer {
  const topics = byTopic(held, ({ partition }) => partition);
  const assignedPartitions = topics.map(({ name, partitions }) => ({ topic: name, partitions }));
  return encodeConsumerProtocolAssignment({ version: 0, assignedPartitions });
}

export function decodeAssignment(bytes: Buffer): TopicPartition[] {
  const { assignedPartitions } = decodeConsumerProtocolAssignment(bytes);
  return assignedPartitions.flatMap(({ topic, partitions }) => partitions.map((partition) => ({ topic, partition })));
}
