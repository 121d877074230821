import { NOT_A_CURRENT_MEMBER, OUTSIDER, type Group } from './group.ts';
import { hasCode } from './kafka-error.ts';
import { listOffsets, type LogPosition } from './offsets.ts';

/**
 * Commits `startFrom` on every partition for a group that has no offsets. Each worker does so before it joins, and
 * the broker allows it only while the group is empty, so workers that start together agree. A partition that has no
 * offset after this came later, and is read from its start.
 */
export async function pinStart(group: Group, topics: readonly string[], startFrom: LogPosition): Promise<void> {
  if ((await group.committed()).length > 0) return;
  const layout = await group.cluster.layout(topics);
  // A topic that is left out will be read from its start.
  const mayLeaveOut = (problem: unknown) =>
    startFrom === 'earliest' || (startFrom === 'latest' && hasCode(problem, 'UNKNOWN_TOPIC_OR_PARTITION'));
  const pinned = topics.filter((topic) => !layout.problem(topic) || !mayLeaveOut(layout.problem(topic)));
  if (pinned.length === 0) return;
  const offsets = await listOffsets(group.cluster, layout, layout.partitions(pinned), startFrom);
  await group.commit(OUTSIDER, offsets).catch((error: unknown) => {
    const forbidden = hasCode(error, 'TOPIC_AUTHORIZATION_FAILED');
    if (forbidden ? !mayLeaveOut(error) : !hasCode(error, ...NOT_A_CURRENT_MEMBER)) throw error;
  });
}
