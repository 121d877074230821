import type { Database } from '../core/database.ts';
import { describeError } from '../core/describe-error.ts';
import { KafkaAdmin, type PartitionLag } from '../kafka/admin.ts';
import type { KafkaConnection } from '../kafka/connection.ts';
import type { ActiveTopology } from './config/config.ts';
import { doubtAboutLag } from './positions/inspect.ts';

/** Someone is waiting for the answer, and "Kafka is silent" is one. */
const TIMEOUT_MS = 10_000;

/** A topology's consumer group as the brokers see it, whichever workers are in it. */
export interface GroupStatus {
  readonly topology: string;
  readonly group: string;
  /** Absent, like the partitions, if there is a problem. */
  readonly workers?: number;
  readonly partitions: readonly PartitionLag[];
  /** Why Kafka could not tell: it is down, or a topic is missing or forbidden. */
  readonly problem?: string;
  /** Why the database may lack more than the lag says: it was restored, or is another one. */
  readonly doubt?: string;
}

/** Never rejects: Kafka being down, or not named at all, is each group's `problem`. */
export function groupStatuses(
  kafka: KafkaConnection | undefined,
  topologies: readonly ActiveTopology[],
  database?: Database,
): Promise<GroupStatus[]> {
  const admin = kafka && new KafkaAdmin({ ...kafka, requestTimeout: Math.min(kafka.requestTimeout, TIMEOUT_MS) });
  return Promise.all(
    topologies.map(async (active) => {
      const { name: topology, group, pipelines } = active;
      if (!admin) return { topology, group, partitions: [], problem: 'KAFKA_BROKERS is not set' };
      try {
        const topics = pipelines.map(({ topic }) => topic);
        const partitions = await admin.lag(group, topics);
        const doubt = database && (await doubtAboutLag(admin, database, active));
        return { topology, group, workers: (await admin.groupMembers(group)).length, partitions, doubt };
      } catch (error) {
        return { topology, group, partitions: [], problem: describeError(error) };
      }
    }),
  ).finally(() => admin?.close());
}
