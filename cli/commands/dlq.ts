import { Option } from 'commander';
import { stringify } from '../../codec/json.ts';
import { maskedLetter, maskedRecord, unmaskedRecord } from '../../codec/masked-record.ts';
import { UsageError } from '../../core/errors.ts';
import { counted, type Answer } from '../../core/text.ts';
import { countLetters, readLetter, searchLetters, type LetterFilter } from '../../state/dead-letter-search.ts';
import { requireRedisIfNeeded, type Engine } from '../../topology/engine.ts';
import { maskRules, readableRecord } from '../../topology/mask-rules.ts';
import { discardLetters, resubmitLetters } from '../../topology/resubmit.ts';
import { wholeNumber } from '../arguments.ts';
import { command, generalCommand } from '../command.ts';
import type { Invocation } from '../invocation.ts';
import { filterOf, letterId, refuseUnknown, selectsAll, withSelectors, type Selectors } from '../letter-selection.ts';
import { letterRow } from '../tables.ts';

interface Flags extends Selectors {
  readonly status?: LetterFilter['status'];
  readonly limit?: number;
  readonly all?: boolean;
  readonly dryRun?: boolean;
}

const LISTED = 100;
const STATUSES = ['open', 'resolved', 'superseded', 'discarded', 'any'];
const NO_MATCH = 'No open dead letter matches.';

export default () =>
  command('dlq', 'list, show, replay and discard dead letters')
    .addCommand(
      withSelectors(generalCommand('list', 'list dead letters, oldest first', list))
        .addOption(new Option('--status <status>', 'open by default, unless ids are given').choices(STATUSES))
        .option('--limit <count>', 'list at most this many', wholeNumber(1, 100_000), LISTED),
    )
    .addCommand(
      generalCommand('show', 'show a dead letter with its record, personal data masked', show)
        .argument('<id>', 'as `dlq list` prints it', letterId)
        .option('--unmask', 'show personal data too'),
    )
    .addCommand(
      changing('replay', "send open dead letters through their pipelines again, each key's in version order", resubmit),
    )
    .addCommand(changing('discard', 'close open dead letters for good: their events stay skipped', discard));

function changing(verb: string, description: string, change: typeof discard) {
  const run = async (invocation: Invocation, ids: string[], flags: Flags) => {
    const filter = filterOf(ids, flags);
    if (selectsAll(filter) && !flags.all)
      throw new UsageError(
        `Say which dead letters to ${verb}: ids, --topology, --code, --key, --since, --until or --all`,
      );
    const engine = await invocation.engine();
    await refuseUnknown(engine, filter);
    return flags.dryRun ? listing(engine, filter, flags, `Would ${verb}`) : change(engine, filter);
  };
  return withSelectors(generalCommand(verb, description, run))
    .option('--all', 'every open dead letter; needed when nothing else selects')
    .option('--dry-run', 'only list them');
}

async function list(invocation: Invocation, ids: string[], flags: Flags): Promise<Answer> {
  const filter = { ...filterOf(ids, flags), status: flags.status ?? (ids.length > 0 ? 'any' : 'open') } as const;
  const engine = await invocation.engine();
  await refuseUnknown(engine, filter);
  return listing(engine, filter, flags, 'Found');
}

async function listing({ database }: Engine, filter: LetterFilter, flags: Flags, verb: string): Promise<Answer> {
  const letters = (await searchLetters(database, filter, { limit: flags.limit ?? LISTED })).map(maskedLetter);
  const total = await countLetters(database, filter);
  const cut = total > letters.length ? `; these are the oldest ${letters.length}` : '';
  return {
    json: { dryRun: flags.dryRun, total, letters },
    text: [{ rows: letters.map(letterRow) }, `${verb} ${counted(total, 'dead letter')}${cut}.`],
  };
}

async function show({ config, engine }: Invocation, id: string, { unmask }: { unmask?: boolean }): Promise<Answer> {
  const found = await readLetter((await engine()).database, id);
  if (!found) throw new UsageError(`No dead letter has the id ${id}`);
  const { record: stored, ...letter } = unmask ? found : maskedLetter(found);
  const readable = await readableRecord(config, letter.pipeline, stored);
  const record = unmask ? unmaskedRecord(readable) : maskedRecord(readable, maskRules(config, letter.pipeline));

  const text = (value: unknown) => (typeof value === 'string' ? value : stringify(value));
  const row = (FIELD: string, value: unknown) => ({ FIELD, VALUE: value instanceof Date ? value : text(value) });
  const rows = [
    ...Object.entries(letter).flatMap(([name, value]) => (value === null ? [] : row(name, value))),
    row('position', `${record.topic}, partition ${record.partition}, offset ${record.offset}`),
    row('record key', record.key),
    ...record.headers.map(([name, value]) => row(`header ${name}`, value)),
  ];
  return { json: { ...letter, record }, text: [{ rows }, '', text(record.value)] };
}

async function resubmit(engine: Engine, filter: LetterFilter): Promise<Answer> {
  requireRedisIfNeeded(engine.config, Boolean(engine.redis), 'set REDIS_URL');
  const letters = (await resubmitLetters(engine, filter)).map(maskedLetter);
  const open = letters.filter(({ status }) => status === 'open');
  const foreign = new Set(open.filter(({ outcome }) => outcome === 'not-replayed').map(({ topology }) => topology));
  const text = [
    {
      rows: letters.map(({ id, key, version, outcome, code, status }) => ({
        ID: id,
        KEY: key,
        VERSION: version,
        OUTCOME: outcome,
        CODE: code,
        LETTER: status,
      })),
    },
    `${counted(letters.length, 'dead letter')}: ${letters.length - open.length} closed, ${open.length} still open.`,
    ...[...foreign].map((topology) => `Those of ${topology} need a config in which it is enabled.`),
  ];
  return { json: { total: letters.length, letters }, text: letters.length > 0 ? text : [NO_MATCH] };
}

async function discard(engine: Engine, filter: LetterFilter): Promise<Answer> {
  const total = await discardLetters(engine, filter);
  return { json: { total }, text: [total > 0 ? `Discarded ${counted(total, 'dead letter')}.` : NO_MATCH] };
}
