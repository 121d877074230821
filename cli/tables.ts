import { age, type TextTable } from '../core/text.ts';
import type { OutboxPile } from '../state/backlog.ts';
import type { DeadLetter } from '../state/dead-letter-search.ts';

export function outboxTable(outbox: readonly OutboxPile[]): TextTable {
  const rows = outbox.map(({ topic, count, oldestAge }) => ({ TOPIC: topic, EVENTS: count, OLDEST: age(oldestAge) }));
  return { title: 'Unsent events', rows };
}

export function letterRow({ id, createdAt, topology, key, version, code, status }: DeadLetter) {
  return { ID: id, FAILED: createdAt, TOPOLOGY: topology, KEY: key, VERSION: version, CODE: code, STATUS: status };
}
