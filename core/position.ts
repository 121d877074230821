export interface TopicPartition {
  readonly topic: string;
  readonly partition: number;
}

/** Where reading goes on in a partition. A dump, or a broker that is too old, gives only the offset. */
export interface Position {
  readonly offset: number;
  /** Another one means that the topic was deleted and made again. */
  readonly topicId?: string | undefined;
  /** Of the record before `offset`. The broker tells by it whether the log has diverged. */
  readonly leaderEpoch?: number | undefined;
}

export function partitionKey({ topic, partition }: TopicPartition): string {
  return `${topic}/${partition}`;
}
