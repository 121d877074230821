import { listOffsetsV5, offsetCommitV7, offsetFetchV5 } from '@platformatic/kafka';
import { addressOf, leaderOf, leadersOf, type Cluster, type TopicLayout } from './cluster.ts';
import type { BrokerAddress } from './connection.ts';
import { KafkaError, throwIfRefused } from './kafka-error.ts';

export const READ_COMMITTED = 1;

export interface TopicPartition {
  readonly topic: string;
  readonly partition: number;
}

export interface PartitionOffset extends TopicPartition {
  readonly offset: number;
}

/** `latest` stops before a transaction that is still open. A time means the first record at or after it. */
export type LogPosition = 'earliest' | 'latest' | Date;

/** Who commits. The broker refuses a member or generation that is out of date. */
export interface Committer {
  readonly memberId: string;
  readonly generation: number;
}

/** May commit only while the group has no members. */
export const OUTSIDER: Committer = { memberId: '', generation: -1 };

export function partitionKey({ topic, partition }: TopicPartition): string {
  return `${topic}/${partition}`;
}

export function offsetsByKey(offsets: readonly PartitionOffset[]): Map<string, number> {
  return new Map(offsets.map((entry) => [partitionKey(entry), entry.offset]));
}

export function partitionsOf(layouts: Map<string, TopicLayout>, topics: readonly string[]): TopicPartition[] {
  return [...new Set(topics)].flatMap((topic) =>
    leadersOf(layouts, topic).map((_, partition) => ({ topic, partition })),
  );
}

export function byTopic<Entry extends TopicPartition>(entries: readonly Entry[]): [string, Entry[]][] {
  return [...Map.groupBy(entries, ({ topic }) => topic)];
}

/** The offset of `at` in each of `partitions`, in their order. A time past the last record gives the end. */
export async function listOffsets(
  cluster: Cluster,
  layouts: Map<string, TopicLayout>,
  partitions: readonly TopicPartition[],
  at: LogPosition,
): Promise<PartitionOffset[]> {
  // The end is read first, so that a record which arrives between the two questions is not passed over.
  const ends = at instanceof Date ? await listOffsets(cluster, layouts, partitions, 'latest') : [];
  const timestamp = at instanceof Date ? BigInt(Math.max(0, at.getTime())) : at === 'latest' ? -1n : -2n;
  const located = partitions.map(({ topic, partition }) => ({
    topic,
    partition,
    ...leaderOf(layouts, topic, partition),
  }));
  const found = offsetsByKey(ends);
  await Promise.all(
    [...Map.groupBy(located, ({ broker }) => addressOf(broker)).values()].map(async (led) => {
      const topics = byTopic(led).map(([name, entries]) => ({
        name,
        partitions: entries.map((entry) => ({
          partitionIndex: entry.partition,
          currentLeaderEpoch: entry.epoch,
          timestamp,
        })),
      }));
      const answer = await cluster.call({ broker: led[0]!.broker }, listOffsetsV5.api, -1, READ_COMMITTED, topics);
      for (const { name: topic, partitions: answers } of answer.topics) {
        for (const { partitionIndex: partition, errorCode, offset } of answers) {
          throwIfRefused(errorCode, `topic ${topic}, partition ${partition}`);
          if (offset >= 0n) found.set(partitionKey({ topic, partition }), Number(offset));
        }
      }
    }),
  );
  return located.map(({ topic, partition }) => {
    const offset = found.get(partitionKey({ topic, partition }));
    if (offset === undefined) throw new KafkaError('OFFSET_NOT_AVAILABLE', `topic ${topic}, partition ${partition}`);
    return { topic, partition, offset };
  });
}

/** Every offset that the group has committed. */
export async function fetchCommitted(cluster: Cluster, broker: BrokerAddress, group: string) {
  const route = { broker, lane: 'group' };
  const answer = await cluster.call(route, offsetFetchV5.api, [{ groupId: group, topics: null }], false);
  throwIfRefused(answer.errorCode, `group ${group}`);
  return answer.topics.flatMap(({ name: topic, partitions }) =>
    partitions.flatMap(({ partitionIndex: partition, committedOffset, errorCode }): PartitionOffset[] => {
      throwIfRefused(errorCode, `group ${group}, topic ${topic}`);
      return committedOffset < 0n ? [] : [{ topic, partition, offset: Number(committedOffset) }];
    }),
  );
}

/** Returns the refusals, by `partitionKey`. The other offsets are stored. */
export async function commitOffsets(
  cluster: Cluster,
  broker: BrokerAddress,
  group: string,
  { generation, memberId }: Committer,
  offsets: readonly PartitionOffset[],
): Promise<Map<string, KafkaError>> {
  const topics = byTopic(offsets).map(([name, entries]) => ({
    name,
    partitions: entries.map(({ partition, offset }) => ({
      partitionIndex: partition,
      committedOffset: BigInt(offset),
      committedLeaderEpoch: -1,
      committedMetadata: null,
    })),
  }));
  const route = { broker, lane: 'group' };
  const answer = await cluster.call(route, offsetCommitV7.api, group, generation, memberId, null, topics);
  const refusals = new Map<string, KafkaError>();
  for (const { name: topic, partitions } of answer.topics) {
    for (const { partitionIndex: partition, errorCode } of partitions) {
      if (errorCode === 0) continue;
      refusals.set(partitionKey({ topic, partition }), new KafkaError(errorCode, `group ${group}, topic ${topic}`));
    }
  }
  return refusals;
}

/** Whether a commit was refused because of who sent it. */
export const NOT_A_CURRENT_MEMBER = ['UNKNOWN_MEMBER_ID', 'ILLEGAL_GENERATION', 'REBALANCE_IN_PROGRESS'];
