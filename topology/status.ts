import { describeError } from '../core/describe-error.ts';
import type { KafkaAdmin, PartitionLag } from '../kafka/admin.ts';
import type { ActiveTopology } from './config/config.ts';

/** A topology's consumer group as the brokers see it, whichever workers are in it. */
export interface GroupStatus {
  readonly topology: string;
  readonly group: string;
  /** Absent, like the partitions, if there is a problem. */
  readonly workers?: number;
  readonly partitions: readonly PartitionLag[];
  /** Why Kafka could not tell: it is down, or a topic is missing or forbidden. */
  readonly problem?: string;
}

/** Never rejects. */
export function groupStatuses(admin: KafkaAdmin, topologies: readonly ActiveTopology[]): Promise<GroupStatus[]> {
  return Promise.all(
    topologies.map(async ({ name: topology, group, pipelines }) => {
      try {
        const topics = pipelines.map(({ topic }) => topic);
        const partitions = await admin.lag(group, topics);
        return { topology, group, workers: (await admin.groupMembers(group)).length, partitions };
      } catch (error) {
        return { topology, group, partitions: [], problem: describeError(error) };
      }
    }),
  );
}
