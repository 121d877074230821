import { Command, Option } from 'commander';
import { openEmbeddedDatabase } from '../../core/embedded-database.ts';
import { UsageError } from '../../core/errors.ts';
import { migrate } from '../../state/migrate.ts';
import { openEngine, requireRedisIfNeeded, type Engine } from '../../topology/engine.ts';
import { replay } from '../../topology/replay.ts';
import { topicName } from '../arguments.ts';
import { openContext, openDatabase, type CommonFlags } from '../context.ts';
import { DumpInput } from '../dump-input.ts';
import { printJson, printLines, tableLines } from '../output.ts';
import { withOutFile } from '../replay/out-file.ts';
import { OutcomeCounts } from '../replay/outcome-counts.ts';
import { OutcomeFile } from '../replay/outcome-file.ts';

interface Flags extends CommonFlags {
  readonly topic?: string;
  readonly database?: string;
  readonly dataDir?: string;
  readonly redis?: string;
  readonly out?: string;
  readonly outcomes?: string;
  readonly json?: boolean;
}

export function replayCommand(): Command {
  return new Command('replay')
    .description('run dumps through the pipelines, with no broker')
    .argument('<dump...>', 'files, gzipped or not; - is standard input')
    .option('--topic <name>', 'read every record as one of this topic', topicName)
    .option('--database <url>', 'a Postgres server in place of the embedded one; DATABASE_URL is never read')
    .addOption(new Option('--data-dir <folder>', 'keep the embedded database here').conflicts('database'))
    .option('--redis <url>', 'deduplicate through Redis; REDIS_URL is never read')
    .option('--out <file>', 'write outgoing and DLQ records as a dump, instead of leaving them in the outbox')
    .option('--outcomes <file>', 'write one JSON line for each outcome')
    .option('--json', 'print the result as JSON')
    .action(replayDumps);
}

async function replayDumps(paths: string[], flags: Flags): Promise<void> {
  const context = await openContext(flags, 'error');
  requireRedisIfNeeded(context.config, Boolean(flags.redis), 'pass --redis');
  if (flags.database === '') throw new UsageError('--database is empty: give a postgres:// URL');
  if (flags.out === '-' || flags.outcomes === '-')
    throw new UsageError('The counts go to standard output: name a file for --out and --outcomes');

  const input = new DumpInput('Replaying', paths, flags.topic);
  try {
    const records = await begun(input.chunks);
    const database = flags.database
      ? openDatabase(context.config, flags.database)
      : await openEmbeddedDatabase(flags.dataDir);
    const engine = await openEngine({ ...context, database, redisUrl: flags.redis });
    const result = await measure(engine, paths, flags, () => replay(engine, records)).finally(() => engine.close());
    input.removeBar();
    print({ ...result, unreadable: input.unreadable }, flags);
  } finally {
    input.removeBar();
  }
  if (input.unreadable > 0) process.exitCode = 1;
}

/** Reads the first chunk now, so that a dump that is missing or refused is reported before any output is emptied. */
async function begun<Chunk>(chunks: AsyncIterable<Chunk>): Promise<AsyncIterable<Chunk>> {
  const rest = chunks[Symbol.asyncIterator]();
  const first = await rest.next();
  return (async function* () {
    if (first.done) return;
    yield first.value;
    yield* { [Symbol.asyncIterator]: () => rest };
  })();
}

async function measure(engine: Engine, paths: string[], { out, outcomes }: Flags, work: () => Promise<void>) {
  await migrate(engine.database, engine.config.migrations);
  const counts = new OutcomeCounts();
  const recorded = async () => {
    const file = outcomes === undefined ? undefined : new OutcomeFile(outcomes, out ? [...paths, out] : paths);
    engine.processor.reports$.subscribe(({ results }) => {
      for (const result of results) counts.add(result);
      file?.write(results);
    });
    await work().finally(() => file?.close());
  };
  const started = performance.now();
  await (out === undefined ? recorded() : withOutFile(engine, out, paths, recorded));
  const seconds = Math.ceil(performance.now() - started) / 1000;
  const events = counts.list().reduce((sum, { count }) => sum + count, 0);
  return { events, seconds, eventsPerSecond: Math.round(events / seconds), outcomes: counts.list() };
}

function print(result: Awaited<ReturnType<typeof measure>> & { unreadable: number }, flags: Flags): void {
  if (flags.json) return printJson(result);
  const { events, seconds, eventsPerSecond, outcomes, unreadable } = result;
  printLines(
    ...tableLines(
      ['EVENTS', 'OUTCOME', 'CODE'],
      outcomes.map(({ count, outcome, code }) => [count, outcome, code]),
    ),
    `Replayed ${events} events in ${seconds.toFixed(1)} s (${eventsPerSecond} a second)${unreadable > 0 ? `; ${unreadable} unreadable` : ''}`,
  );
}
