import type { Cluster } from './cluster.ts';
import type { BrokerAddress } from './connection.ts';
import { hasCode, KafkaError } from './kafka-error.ts';
import {
  commitOffsets,
  fetchCommitted,
  listOffsets,
  NOT_A_CURRENT_MEMBER,
  OUTSIDER,
  partitionsOf,
  type LogPosition,
} from './offsets.ts';

/**
 * Commits `startFrom` on every partition for a group that has no offsets. Each worker does so before it joins, and
 * the broker allows it only while the group is empty, so workers that start together agree. A partition that has no
 * offset after this came later, and is read from its start.
 */
export async function pinStart(
  cluster: Cluster,
  coordinator: BrokerAddress,
  { group, topics, startFrom }: { group: string; topics: readonly string[]; startFrom: LogPosition },
): Promise<void> {
  if ((await fetchCommitted(cluster, coordinator, group)).length > 0) return;
  const layouts = await cluster.layout(topics);
  // Joining with a topic unpinned means reading it from its start, which is right only if it is yet to be created.
  const mustPin = startFrom !== 'earliest';
  for (const layout of layouts.values()) {
    if (
      mustPin &&
      layout instanceof KafkaError &&
      !(startFrom === 'latest' && hasCode(layout, 'UNKNOWN_TOPIC_OR_PARTITION'))
    )
      throw layout;
  }
  const usable = topics.filter((topic) => !(layouts.get(topic) instanceof KafkaError));
  if (usable.length === 0) return;
  const offsets = await listOffsets(cluster, layouts, partitionsOf(layouts, usable), startFrom);
  for (const refusal of (await commitOffsets(cluster, coordinator, group, OUTSIDER, offsets)).values()) {
    if (hasCode(refusal, 'TOPIC_AUTHORIZATION_FAILED') ? mustPin : !hasCode(refusal, ...NOT_A_CURRENT_MEMBER))
      throw refusal;
  }
}
