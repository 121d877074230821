import { randomInt } from 'node:crypto';
import { existsSync } from 'node:fs';
import { constants } from 'node:os';
import { join } from 'node:path';
import { Command, InvalidArgumentError, Option } from 'commander';
import { wholeNumber } from '../../cli/arguments.ts';
import { printLines } from '../../cli/output.ts';
import { tableLines } from '../../core/text.ts';
import { checkout } from '../services/host.ts';
import { scratchDirectory } from '../services/scratch.ts';
import { killClis } from '../support/cli.ts';
import { check } from './checkers/index.ts';
import { runChaos, type ChaosOptions } from './run.ts';

const EXAMPLES = 3;

function existingFile(path: string): string {
  if (!existsSync(path)) throw new InvalidArgumentError('There is no such file.');
  return path;
}

const flags = new Command('./dev chaos')
  .description('Run three workers under random faults, then check the guarantees.')
  .option('--seed <number>', 'chooses the stream and the faults (default: at random)', wholeNumber(0, 2 ** 32 - 1))
  .option('--events <count>', 'send at least this many records', wholeNumber(1000, 500_000), 100_000)
  .option('--faults <count>', 'strike at least this many faults', wholeNumber(1, 200), 20)
  .option('--minutes <count>', 'go on striking for at least this long', wholeNumber(0, 15), 0)
  .option('--cli <path>', "the workers' script, for trying another build (default: this checkout's)", existingFile)
  .addOption(new Option('--reference <kind>', 'the one-at-a-time run').choices(['model', 'replay']).default('model'))
  .exitOverride(({ exitCode }) => process.exit(exitCode && 2))
  .parse()
  .opts<Omit<ChaosOptions, 'log'>>();
const { seed = randomInt(2 ** 32), cli = join(checkout, 'identity/bin.ts') } = flags as Partial<ChaosOptions>;

// The workers must not run with the caller's own settings.
for (const name of Object.keys(process.env)) if (/^(KAFKA_|OTEL_|PG|HTTP_HOST$)/.test(name)) delete process.env[name];
// Scratch directories and their servers go however this process ends, which leaves only the workers.
process.env.TMPDIR = scratchDirectory('files');
process.on('exit', () => void killClis());
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const)
  process.on(signal, () => process.exit(128 + constants.signals[signal]));

const seconds = () => process.uptime().toFixed(1);
const log = (line: string) => console.error(`${seconds().padStart(6)} s  ${line}`);
log(`seed ${seed}`);
const { history, faults, outcomes } = await runChaos({ ...flags, seed, cli, log });
const violations = Object.entries(check(history));
const total = violations.reduce((sum, [, found]) => sum + found.length, 0);
const { published, letters } = history.actual;
const distinct = new Set(published.map(({ headers }) => headers.MessageId)).size;

printLines(
  ...tableLines(
    ['COUNT', 'FAULT'],
    [...Map.groupBy(faults.toSorted(), String)].map(([fault, { length }]) => [length, fault]),
  ),
  '',
  ...tableLines(
    ['LOGGED', 'OUTCOME'],
    Object.keys(outcomes)
      .sort()
      .map((outcome) => [outcomes[outcome], outcome]),
  ),
  '',
  ...tableLines(
    ['VIOLATIONS', 'CHECKER'],
    violations.map(([checker, { length }]) => [length, checker]),
  ),
  '',
  ...violations.flatMap(([checker, found]) =>
    found.slice(0, EXAMPLES).flatMap((text) => `${checker}: ${text}`.split('\n')),
  ),
  `Seed ${seed}: ${history.input.length} events in, ${distinct} out (${published.length - distinct} repeats), ` +
    `${letters.length} dead letters, ${faults.length} faults, ${total} violations, ${seconds()} s`,
);
process.exitCode = total > 0 ? 1 : 0;
