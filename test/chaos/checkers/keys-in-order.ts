import { effectOf, type History } from '../history.ts';

/** A key keeps to one partition, where its events first appear in `Version` order. */
export function* keysInOrder({ actual, pin, overtaken, restores }: History) {
  const seen = new Set<string>();
  const latest = new Map<string, { version: number; partition?: number }>();
  // Until a recovery has raised the versions, the operator's events may reuse some. The recovery makes up for those.
  for (const sent of [...actual.published, ...overtaken.published, ...(restores > 0 ? [] : pin.published)]) {
    const { topic, partition, key, value } = sent;
    const where = `${key} on ${topic}`;
    const before = latest.get(where);
    if (before && before.partition !== partition)
      yield `${where} is in partitions ${before.partition} and ${partition}`;
    if (seen.has(effectOf(sent))) continue;
    seen.add(effectOf(sent));
    const version: number = JSON.parse(value).Version;
    if (before && version <= before.version) yield `${where}: version ${version} came after ${before.version}`;
    latest.set(where, { version, partition });
  }
}
