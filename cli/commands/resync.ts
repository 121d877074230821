import { createInterface } from 'node:readline/promises';
import { Command, Option } from 'commander';
import { UsageError } from '../../core/errors.ts';
import { KafkaAdmin } from '../../kafka/admin.ts';
import { identityMigrations } from '../../identity/migrations/index.ts';
import { findLostBlocks, type LostBlock } from '../../identity/operations/lost-blocks.ts';
import { raiseVersions } from '../../identity/operations/raise-versions.ts';
import { talentSync } from '../../identity/talent-sync/topology.ts';
import { USERS } from '../../identity/topics.ts';
import { readTopics } from '../../kafka/read-topic.ts';
import type { ActiveTopology, Config } from '../../topology/config/config.ts';
import { timeArgument } from '../arguments.ts';
import { enabledTopology, kafkaOf, readConfig, type CommonFlags } from '../context.ts';
import { printable, printJson, printLines } from '../output.ts';
import { onDatabase } from '../repair/connections.ts';
import { planRewind, refuseRunning, rewindPoint, type Rewind } from '../repair/rewind.ts';
import { counted, section } from '../repair/tables.ts';

interface Flags extends CommonFlags {
  readonly afterRestore?: boolean;
  readonly topology?: string;
  readonly from?: Date;
  readonly dryRun?: boolean;
  readonly yes?: boolean;
  readonly json?: boolean;
}

interface Plan {
  readonly raisesVersions: boolean;
  readonly rewinds: readonly Rewind[];
  readonly lostBlocks: readonly LostBlock[] | undefined;
  /** Identity topologies that may write to this database from another config. */
  readonly notEnabled: readonly string[];
}

export function resyncCommand(): Command {
  return new Command('resync')
    .description("move a stopped group's offsets back, so that its topics are read again")
    .option(
      '--after-restore',
      'raise the versions that PIN publishes, then rewind every enabled topology that writes to Postgres',
    )
    .addOption(new Option('--topology <name>', `rewind this one, and not ${talentSync.name}`).conflicts('afterRestore'))
    .option('--from <time>', 'go back to this time, and not to the start', timeArgument)
    .option('--dry-run', 'only say what it would do')
    .option('--yes', 'do not ask')
    .option('--json', 'print the result as JSON')
    .action(resync);
}

async function resync(flags: Flags): Promise<void> {
  const config = await readConfig(flags);
  if (flags.from && flags.from > new Date())
    throw new UsageError('--from is in the future; a time without a zone is UTC');
  const admin = new KafkaAdmin(kafkaOf(config));
  try {
    const plan = await makePlan(admin, config, flags);
    if (!flags.dryRun) await refuseRunning(admin, plan.rewinds);
    if (flags.json && flags.dryRun) return printJson({ ...plan, done: false });
    if (flags.json) process.stderr.write(`${asText(plan).map(printable).join('\n')}\n`);
    else printLines(...asText(plan));
    if (flags.dryRun) return printLines('Nothing was changed.');
    if (!flags.yes) {
      await confirm();
      await refuseRunning(admin, plan.rewinds);
    }

    // Versions go first: a rewound group must never publish from the old ones.
    const raised = plan.raisesVersions
      ? await onDatabase(config, (database) => database.longTransaction(raiseVersions))
      : undefined;
    for (const { group, partitions } of plan.rewinds) {
      await admin.setOffsets(group, partitions).catch((cause: unknown) => {
        throw new Error('The resync is not finished, and is safe to run again', { cause });
      });
    }
    if (flags.json) return printJson({ ...plan, raised, done: true });
    if (raised)
      printLines(`Raised the versions to ${raised.floor} (users: ${raised.users}, companies: ${raised.companies}).`);
    printLines(`Rewound ${plan.rewinds.map(({ topology }) => topology).join(', ')}. Start the workers.`);
  } finally {
    await admin.close();
  }
}

async function makePlan(admin: KafkaAdmin, config: Config, { afterRestore, topology, from }: Flags): Promise<Plan> {
  const chosen = afterRestore
    ? config.topologies.filter(keepsStateInPostgres)
    : [enabledTopology(config, topology ?? talentSync.name)];
  if (chosen.length === 0) throw new UsageError('This config enables no topology that writes to the database');
  const points = chosen.map((each) => [each, rewindPoint(each, from)] as const);
  const rewinds = await Promise.all(points.map(([each, point]) => planRewind(admin, each, point)));
  if (!afterRestore || !config.migrations.includes(identityMigrations))
    return { raisesVersions: false, rewinds, lostBlocks: undefined, notEnabled: [] };

  const lostBlocks = await onDatabase(config, (database) =>
    findLostBlocks(database, readTopics(kafkaOf(config), [config.topicName(USERS)], { from })),
  );
  const notEnabled = config.disabledTopologies
    .filter(({ declaration }) => declaration.migrations === identityMigrations)
    .map(({ name }) => name);
  return { raisesVersions: true, rewinds, lostBlocks, notEnabled };
}

function keepsStateInPostgres({ pipelines }: ActiveTopology): boolean {
  return pipelines.some(({ declaration }) => !declaration.state.needsRedis);
}

function asText({ raisesVersions, rewinds, lostBlocks, notEnabled }: Plan): string[] {
  const rewindSection = ({ topology, group, from, workers, partitions }: Rewind) =>
    section(
      `Rewind ${topology} (group ${group}) to ${from instanceof Date ? from.toISOString() : 'the start'}` +
        (workers > 0 ? `; first stop its ${counted(workers, 'worker')}` : ''),
      ['TOPIC', 'PARTITION', 'COMMITTED', 'NEW OFFSET', 'TO READ'],
      partitions.map(({ topic, partition, committed, offset, toRead }) => [
        topic,
        partition,
        committed ?? '-',
        offset,
        toRead,
      ]),
    );
  const blockRows = lostBlocks?.map(({ userId, reason, blockedAt, blockableNow }) => [
    userId,
    reason,
    blockedAt,
    blockableNow ? 'before the workers start' : 'once the lag is 0',
  ]);
  return [
    ...(raisesVersions ? ['Raise the versions of every user and company above all that was published.', ''] : []),
    ...rewinds.flatMap(rewindSection),
    ...notEnabled.flatMap((name) => [`${name} is not enabled here: run this with its config too, if it has one.`, '']),
    ...(blockRows
      ? section(
          'Blocks made in PIN that the database lacks',
          ['USER', 'REASON', 'BLOCKED AT', 'RUN `user block`'],
          blockRows,
        )
      : []),
  ];
}

async function confirm(): Promise<void> {
  if (!process.stdin.isTTY) throw new UsageError('Nothing was changed: there is no terminal to ask, so pass --yes');
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const answer = await terminal.question('Go ahead? [y/N] ').catch(() => '');
  terminal.close();
  if (!/^y(es)?$/i.test(answer.trim())) throw new Error('Nothing was changed');
}
