import type { History } from '../history.ts';

/** A key keeps to one partition, where its events first appear in `Version` order. */
export function* keysInOrder({ actual }: History) {
  const seen = new Set<string | undefined>();
  const latest = new Map<string, { version: number; partition?: number }>();
  for (const { topic, partition, key, headers, value } of actual.published) {
    const where = `${key} on ${topic}`;
    const before = latest.get(where);
    if (before && before.partition !== partition)
      yield `${where} is in partitions ${before.partition} and ${partition}`;
    if (seen.has(headers.MessageId)) continue;
    seen.add(headers.MessageId);
    const version: number = JSON.parse(value).Version;
    if (before && version <= before.version) yield `${where}: version ${version} came after ${before.version}`;
    latest.set(where, { version, partition });
  }
}
