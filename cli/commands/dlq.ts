import { Command, Option } from 'commander';
import type { Sql } from '../../core/database.ts';
import { UsageError } from '../../core/errors.ts';
import { stringify } from '../../codec/json.ts';
import { countLetters, readLetter, searchLetters, type LetterFilter } from '../../state/dead-letter-search.ts';
import { requireRedisIfNeeded } from '../../topology/engine.ts';
import { discardLetters, resubmitLetters } from '../../topology/resubmit.ts';
import { wholeNumber } from '../arguments.ts';
import { readConfig, type CommonFlags } from '../context.ts';
import { printJson, printLines, tableLines } from '../output.ts';
import { onDatabase, onEngine } from '../repair/connections.ts';
import {
  filterOf,
  letterId,
  refuseUnknown,
  selectsAll,
  withSelectors,
  type Selectors,
} from '../repair/letter-selection.ts';
import { maskRules } from '../../topology/mask-rules.ts';
import { maskedLetter, maskedRecord, unmaskedRecord } from '../../codec/masked-record.ts';
import { counted, letterTable, resubmissionLines } from '../repair/tables.ts';

interface Flags extends CommonFlags, Selectors {
  readonly status?: LetterFilter['status'];
  readonly limit?: number;
  readonly unmask?: boolean;
  readonly all?: boolean;
  readonly dryRun?: boolean;
  readonly json?: boolean;
}

const LISTED = 100;

export function dlqCommand(): Command {
  const dlq = new Command('dlq').description('list, show, replay and discard dead letters');
  const statuses = ['open', 'resolved', 'superseded', 'discarded', 'any'];
  const changing = (name: string, description: string) =>
    withSelectors(dlq.command(name).description(description))
      .option('--all', 'every open dead letter; needed when nothing else selects')
      .option('--dry-run', 'only list them');

  withSelectors(dlq.command('list').description('list dead letters, oldest first'))
    .addOption(new Option('--status <status>', 'open by default, unless ids are given').choices(statuses))
    .option('--limit <count>', 'list at most this many', wholeNumber(1, 100_000), LISTED)
    .action(list);
  dlq
    .command('show')
    .description('show a dead letter with its record, personal data masked')
    .argument('<id>', 'as `dlq list` prints it', letterId)
    .option('--unmask', 'show personal data too')
    .action(show);
  changing('replay', "send open dead letters through their pipelines again, each key's in version order").action(
    replay,
  );
  changing('discard', 'close open dead letters for good: their events stay skipped').action(discard);
  for (const command of dlq.commands) command.option('--json', 'print the result as JSON');
  return dlq;
}

async function list(ids: string[], flags: Flags): Promise<void> {
  const filter = { ...filterOf(ids, flags), status: flags.status ?? (ids.length > 0 ? 'any' : 'open') } as const;
  const config = await readConfig(flags);
  await onDatabase(config, async (database) => {
    await refuseUnknown(database, config, filter);
    await printListing(database, filter, flags, (total) => `Found ${total}`);
  });
}

async function printListing(sql: Sql, filter: LetterFilter, flags: Flags, summary: (total: string) => string) {
  const letters = (await searchLetters(sql, filter, { limit: flags.limit ?? LISTED })).map(maskedLetter);
  const total = await countLetters(sql, filter);
  if (flags.json) return printJson({ dryRun: flags.dryRun, total, letters });
  printLines(
    ...(letters.length > 0 ? tableLines(...letterTable(letters)) : []),
    `${summary(counted(total, 'dead letter'))}${total > letters.length ? `; these are the oldest ${letters.length}` : ''}.`,
  );
}

async function show(id: string, flags: Flags): Promise<void> {
  const config = await readConfig(flags);
  const found = await onDatabase(config, (database) => readLetter(database, id));
  if (!found) throw new UsageError(`No dead letter has the id ${id}`);
  const { record: stored, ...letter } = flags.unmask ? found : maskedLetter(found);
  const record = flags.unmask ? unmaskedRecord(stored) : maskedRecord(stored, maskRules(config, letter.pipeline));
  if (flags.json) return printJson({ ...letter, record });

  const text = (value: unknown) => (typeof value === 'string' ? value : stringify(value));
  const rows = [
    ...Object.entries(letter).flatMap(([name, value]) =>
      value === null ? [] : [[name, value instanceof Date ? value : text(value)]],
    ),
    ['position', `${record.topic}, partition ${record.partition}, offset ${record.offset}`],
    ['record key', text(record.key)],
    ...record.headers.map(([name, value]) => [`header ${name}`, text(value)]),
  ];
  printLines(...tableLines(['FIELD', 'VALUE'], rows), '', text(record.value));
}

function filterForChange(verb: string, ids: string[], flags: Flags): LetterFilter {
  const filter = filterOf(ids, flags);
  if (selectsAll(filter) && !flags.all)
    throw new UsageError(
      `Say which dead letters to ${verb}: ids, --topology, --code, --key, --since, --until or --all`,
    );
  return filter;
}

async function replay(ids: string[], flags: Flags): Promise<void> {
  const filter = filterForChange('replay', ids, flags);
  await onEngine(flags, async (engine) => {
    const { config, database } = engine;
    await refuseUnknown(database, config, filter);
    if (flags.dryRun) return printListing(database, filter, flags, (total) => `Would replay ${total}`);
    requireRedisIfNeeded(config, Boolean(engine.redis), 'set REDIS_URL');

    const letters = (await resubmitLetters(engine, filter)).map(maskedLetter);
    if (flags.json) return printJson({ total: letters.length, letters });
    if (letters.length === 0) return printLines('No open dead letter matches.');
    const open = letters.filter(({ status }) => status === 'open');
    const foreign = new Set(open.filter(({ outcome }) => outcome === 'not-replayed').map(({ topology }) => topology));
    // Line by line, since there may be more of them than a call takes arguments.
    for (const line of resubmissionLines(letters)) printLines(line);
    printLines(
      `${counted(letters.length, 'dead letter')}: ${letters.length - open.length} closed, ${open.length} still open.`,
      ...[...foreign].map((topology) => `Those of ${topology} need a config in which it is enabled.`),
    );
  });
}

async function discard(ids: string[], flags: Flags): Promise<void> {
  const filter = filterForChange('discard', ids, flags);
  const config = await readConfig(flags);
  await onDatabase(config, async (database) => {
    await refuseUnknown(database, config, filter);
    if (flags.dryRun) return printListing(database, filter, flags, (total) => `Would discard ${total}`);
    const total = await discardLetters({ database }, filter);
    if (flags.json) return printJson({ total });
    printLines(total > 0 ? `Discarded ${counted(total, 'dead letter')}.` : 'No open dead letter matches.');
  });
}
