import { Command } from 'commander';
import type { Sql } from '../../core/database.ts';
import { isRelayed } from '../../state/backlog.ts';
import type { GroupStatus } from '../../topology/status.ts';
import { readConfig, type CommonFlags } from '../context.ts';
import { printJson, printLines } from '../output.ts';
import { readBacklog } from '../../topology/backlog.ts';
import { lookAtGroups, onDatabase } from '../repair/connections.ts';
import { age, counted, outboxSection, section } from '../repair/tables.ts';

interface Flags extends CommonFlags {
  readonly json?: boolean;
}

export function statusCommand(): Command {
  return new Command('status')
    .description('show lag per partition, waiting events, open dead letters and the outbox backlog')
    .option('--json', 'print the result as JSON, with ages in seconds')
    .action(status);
}

async function status(flags: Flags): Promise<void> {
  const config = await readConfig(flags);
  const backlog = await onDatabase(config, (database) => database.longTransaction(readStatus));
  const groups = await lookAtGroups(config, config.topologies);
  if (flags.json) return printJson({ groups, ...backlog });

  const { waiting, dependencies, deadLetters, outbox, relayed } = backlog;
  const byCode = (title: string, piles: typeof waiting) =>
    section(
      title,
      ['TOPOLOGY', 'CODE', 'EVENTS', 'OLDEST'],
      piles.map(({ topology, code, count, oldestAge }) => [topology, code, count, age(oldestAge)]),
    );
  const awaited = dependencies.map(({ topology, dependency, count }) => [topology, dependency, count]);
  printLines(
    ...groups.flatMap(groupSection),
    ...byCode('Waiting events', waiting),
    ...(awaited.length > 0 ? section('Most waited for', ['TOPOLOGY', 'DEPENDENCY', 'EVENTS'], awaited) : []),
    ...byCode('Open dead letters', deadLetters),
    ...outboxSection(outbox),
    relayed ? 'A worker is relaying the outbox.' : 'No worker is relaying the outbox.',
  );
}

async function readStatus(sql: Sql) {
  return { ...(await readBacklog(sql)), relayed: await isRelayed(sql) };
}

function groupSection({ topology, group, workers = 0, partitions, problem }: GroupStatus): string[] {
  if (problem) return [`${topology} (group ${group}): lag unknown: ${problem}`, ''];
  const total = partitions.reduce((sum, { lag }) => sum + lag, 0);
  return section(
    `${topology} (group ${group}), ${counted(workers, 'worker')}, lag ${total}`,
    ['TOPIC', 'PARTITION', 'COMMITTED', 'END', 'LAG'],
    partitions.map(({ topic, partition, committed, end, lag }) => [topic, partition, committed ?? '-', end, lag]),
  );
}
