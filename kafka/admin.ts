import {
  createTopicsV5,
  decodeConsumerProtocolAssignment,
  deleteGroupsV2,
  deleteTopicsV4,
  describeGroupsV4,
} from '@platformatic/kafka';
import { Cluster } from './cluster.ts';
import type { KafkaConnection } from './connection.ts';
import { hasCode, KafkaError, throughMoves } from './kafka-error.ts';
import {
  commitOffsets,
  fetchCommitted,
  listOffsets,
  NOT_A_CURRENT_MEMBER,
  offsetsByKey,
  OUTSIDER,
  partitionKey,
  partitionsOf,
  type LogPosition,
  type PartitionOffset,
  type TopicPartition,
} from './offsets.ts';

export type { LogPosition, PartitionOffset, TopicPartition };

export interface PartitionLag extends TopicPartition {
  readonly committed: number | undefined;
  readonly end: number;
  /** Offsets still to be read: all that the partition holds, if nothing is committed. */
  readonly lag: number;
}

export interface GroupMember {
  readonly memberId: string;
  readonly clientId: string;
  readonly host: string;
  readonly partitions: readonly TopicPartition[];
}

/** A group's offsets cannot be moved, nor the group deleted, while it has members. */
export class GroupRunningError extends Error {
  override name = 'GroupRunningError';

  constructor(group: string) {
    super(`Kafka group ${group} is running: stop its workers, wait until they have left it, and try again`);
  }
}

/** Topics, groups and offsets. A call rides out a moving leader, and rejects when Kafka is down. */
export class KafkaAdmin {
  readonly #cluster: Cluster;
  readonly #timeout: number;

  constructor(connection: KafkaConnection) {
    this.#cluster = new Cluster(connection);
    this.#timeout = connection.requestTimeout;
  }

  /** Creates the topics that are missing, waits until they can be used, and returns those that this call made. */
  async createTopics(
    topics: readonly string[],
    { partitions, replicationFactor = -1 }: { partitions: number; replicationFactor?: number },
  ): Promise<string[]> {
    const layouts = await this.#cluster.layout(topics);
    const missing = [...layouts].filter(([, layout]) => layout instanceof KafkaError).map(([name]) => name);
    if (missing.length === 0) return [];
    const wanted = missing.map((name) => ({
      name,
      numPartitions: partitions,
      replicationFactor,
      assignments: [],
      configs: [],
    }));
    const broker = await this.#cluster.controller();
    const answer = await this.#cluster.call({ broker }, createTopicsV5.api, wanted, this.#timeout, false);
    for (const { name, errorCode, errorMessage } of answer.topics) {
      check(errorCode, `topic ${name}`, 'TOPIC_ALREADY_EXISTS', errorMessage);
    }
    await throughMoves(() =>
      this.offsets(missing, 'latest').catch((error: unknown) => {
        const unheardOf = hasCode(error, 'UNKNOWN_TOPIC_OR_PARTITION');
        throw unheardOf ? new KafkaError('LEADER_NOT_AVAILABLE', `topics ${missing.join(', ')}`) : error;
      }),
    );
    return answer.topics.filter(({ errorCode }) => errorCode === 0).map(({ name }) => name);
  }

  /** A topic that does not exist is no error. */
  async deleteTopics(topics: readonly string[]): Promise<void> {
    const broker = await this.#cluster.controller();
    const names = [...new Set(topics)].map((name) => ({ name }));
    const { responses } = await this.#cluster.call({ broker }, deleteTopicsV4.api, names, this.#timeout);
    for (const { name, errorCode } of responses) check(errorCode, `topic ${name}`, 'UNKNOWN_TOPIC_OR_PARTITION');
  }

  offsets(topics: readonly string[], at: LogPosition): Promise<PartitionOffset[]> {
    return throughMoves(async () => {
      const layouts = await this.#cluster.layout(topics);
      return listOffsets(this.#cluster, layouts, partitionsOf(layouts, topics), at);
    });
  }

  /** Leaves out the partitions that have no committed offset. */
  committedOffsets(group: string, topics: readonly string[]): Promise<PartitionOffset[]> {
    return throughMoves(async () => {
      const offsets = await fetchCommitted(this.#cluster, await this.#cluster.coordinator(group), group);
      return topics.flatMap((name) =>
        offsets.filter(({ topic }) => topic === name).sort((a, b) => a.partition - b.partition),
      );
    });
  }

  async lag(group: string, topics: readonly string[]): Promise<PartitionLag[]> {
    const commits = offsetsByKey(await this.committedOffsets(group, topics));
    const starts = offsetsByKey(await this.offsets(topics, 'earliest'));
    return (await this.offsets(topics, 'latest')).map(({ topic, partition, offset: end }) => {
      const key = partitionKey({ topic, partition });
      const [committed, start = 0] = [commits.get(key), starts.get(key)];
      const inRange = committed !== undefined && committed >= start && committed <= end;
      return { topic, partition, committed, end, lag: end - (inRange ? committed : start) };
    });
  }

  groupMembers(group: string): Promise<GroupMember[]> {
    return throughMoves(async () => {
      const broker = await this.#cluster.coordinator(group);
      const { groups } = await this.#cluster.call({ broker }, describeGroupsV4.api, [group], false);
      const { errorCode, members } = groups[0]!;
      check(errorCode, `group ${group}`, 'GROUP_ID_NOT_FOUND');
      return members.map(({ memberId, clientId, clientHost, memberAssignment }) => ({
        memberId,
        clientId,
        host: clientHost.replace(/^\//, ''),
        partitions: decodeConsumerProtocolAssignment(memberAssignment).assignedPartitions.flatMap(
          ({ topic, partitions }) => partitions.map((partition) => ({ topic, partition })),
        ),
      }));
    });
  }

  /** Throws `GroupRunningError` if the group has members. The broker decides, so there is no race. */
  setOffsets(group: string, offsets: readonly PartitionOffset[]): Promise<void> {
    return throughMoves(async () => {
      const broker = await this.#cluster.coordinator(group);
      const [refusal] = (await commitOffsets(this.#cluster, broker, group, OUTSIDER, offsets)).values();
      if (refusal) throw hasCode(refusal, ...NOT_A_CURRENT_MEMBER) ? new GroupRunningError(group) : refusal;
    });
  }

  /** Throws `GroupRunningError` if the group has members. A group that does not exist is no error. */
  deleteGroup(group: string): Promise<void> {
    return throughMoves(async () => {
      const broker = await this.#cluster.coordinator(group);
      const { errorCode } = (await this.#cluster.call({ broker }, deleteGroupsV2.api, [group])).results[0]!;
      try {
        check(errorCode, `group ${group}`, 'GROUP_ID_NOT_FOUND');
      } catch (error) {
        throw hasCode(error, 'NON_EMPTY_GROUP') ? new GroupRunningError(group) : error;
      }
    });
  }

  async close(): Promise<void> {
    this.#cluster.close();
  }
}

function check(errorCode: number, subject: string, harmless: string, detail?: string | null): void {
  if (errorCode === 0) return;
  const error = new KafkaError(errorCode, subject, detail);
  if (error.code !== harmless) throw error;
}
