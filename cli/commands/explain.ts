import { Command } from 'commander';
import { UsageError } from '../../core/errors.ts';
import { identityMigrations } from '../../identity/migrations/index.ts';
import { guidArgument } from '../arguments.ts';
import { readConfig, type CommonFlags } from '../context.ts';
import { printJson, printLines } from '../output.ts';
import { onDatabase } from '../repair/connections.ts';
import { gather, type Explanation } from '../repair/explanation.ts';
import { letterTable, outboxSection, section } from '../repair/tables.ts';
import { holdUpsOf, verdictOf } from '../repair/verdict.ts';

interface Flags extends CommonFlags {
  readonly json?: boolean;
}

export function explainCommand(): Command {
  return new Command('explain')
    .description('say what holds up the events of a user or a company, such as a block')
    .argument('<id>', 'its PIN id or Talent id', guidArgument)
    .option('--json', 'print the result as JSON')
    .action(explain);
}

async function explain(id: string, flags: Flags): Promise<void> {
  const config = await readConfig(flags);
  if (!config.migrations.includes(identityMigrations))
    throw new UsageError('explain is about users and companies, and this config enables no identity topology');
  const explanation = await onDatabase(config, (database) => gather(database, config, id));
  const holdUps = holdUpsOf(explanation);
  const verdict = verdictOf(explanation, holdUps);
  if (flags.json) return printJson({ ...explanation, holdUps, verdict });
  printLines(...asText(explanation), `Verdict: ${verdict}`, ...holdUps.slice(1).map(({ text }) => `Also: ${text}`));
}

function asText({ subject, namesakes, sync, waiting, deadLetters, outbox, readings }: Explanation): string[] {
  const subjects = [subject ?? [], namesakes].flat();
  return [
    ...section(
      'In PIN',
      ['KIND', 'PIN ID', 'TALENT ID', 'STATUS', 'REASON', 'TALENT VERSION', 'VERSION', 'ACCESS VERSION'],
      subjects.map(({ kind, id, talentId, status, blockReason, replicaVersion, version, accessVersion }) => [
        kind,
        id,
        talentId,
        status,
        blockReason,
        replicaVersion,
        version,
        accessVersion,
      ]),
    ),
    ...section(
      'Sync state',
      ['STATUS', 'LAST EVENT', 'AT', 'ERROR'],
      sync ? [[sync.status, sync.lastEventId, sync.lastEventAt, sync.lastError]] : [],
    ),
    ...section(
      'Waiting events',
      ['VERSION', 'CODE', 'FOR', 'SINCE', 'NEXT ATTEMPT'],
      waiting.map(({ version, code, dependency, since, nextAttempt }) => [
        version,
        code,
        dependency,
        since,
        nextAttempt,
      ]),
    ),
    ...section('Dead letters', ...letterTable(deadLetters)),
    ...outboxSection(outbox),
    ...section(
      'Partitions',
      ['TOPOLOGY', 'TOPIC', 'PARTITION', 'LAG', 'WORKERS'],
      readings.map(({ topology, topic, partition, lag, workers }) => [
        topology,
        topic,
        partition,
        lag ?? 'unknown',
        workers,
      ]),
    ),
  ];
}
