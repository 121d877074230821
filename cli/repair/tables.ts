import ms from 'ms';
import type { OutboxPile } from '../../state/backlog.ts';
import type { DeadLetter } from '../../state/dead-letter-search.ts';
import type { Resubmission } from '../../topology/resubmit.ts';
import { tableLines } from '../output.ts';

export function age(seconds: number): string {
  return ms(Math.max(1, Math.round(seconds)) * 1000);
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

/** A titled table and a blank line, or one line if it has no rows. */
export function section(title: string, ...[headings, rows]: Parameters<typeof tableLines>): string[] {
  if (rows.length === 0) return [`${title}: none`, ''];
  return [`${title}:`, ...tableLines(headings, rows).map((line) => `  ${line}`), ''];
}

export function outboxSection(outbox: readonly OutboxPile[]): string[] {
  const rows = outbox.map(({ topic, count, oldestAge }) => [topic, count, age(oldestAge)]);
  return section('Unsent events', ['TOPIC', 'EVENTS', 'OLDEST'], rows);
}

export function letterTable(letters: readonly DeadLetter[]): Parameters<typeof tableLines> {
  return [
    ['ID', 'FAILED', 'TOPOLOGY', 'KEY', 'VERSION', 'CODE', 'STATUS'],
    letters.map(({ id, createdAt, topology, key, version, code, status }) => [
      id,
      createdAt,
      topology,
      key,
      version,
      code,
      status,
    ]),
  ];
}

export function resubmissionLines(results: readonly Resubmission[]): string[] {
  return tableLines(
    ['ID', 'KEY', 'VERSION', 'OUTCOME', 'CODE', 'LETTER'],
    results.map(({ id, key, version, outcome, code, status }) => [id, key, version, outcome, code, status]),
  );
}
