import { constants } from 'node:fs';
import { access, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { InvalidArgumentError, Option } from 'commander';
import { UsageError } from '../../core/errors.ts';
import { connectRedis } from '../../core/redis.ts';
import type { Config } from '../../topology/config/config.ts';
import { requireRedisIfNeeded } from '../../topology/engine.ts';
import { topicName, wholeNumber } from '../arguments.ts';
import { generalCommand } from '../command.ts';
import type { Invocation } from '../invocation.ts';
import { surveyDumps } from '../../load/dumps.ts';
import { htmlReport } from '../../load/html-report.ts';
import { readGivenConfig, type Knobs } from '../../load/scratch-config.ts';
import { interruption, Scratch, type Servers } from '../../load/scratch.ts';
import { summaryLines, sweepLines } from '../../load/summary.ts';
import { runTrial, type Trial } from '../../load/trial.ts';

interface Flags extends Servers {
  readonly topic?: string;
  readonly rate?: number;
  readonly workers: number;
  readonly sweep?: boolean;
  readonly batchSizes: number[];
  readonly concurrencies: number[];
  readonly report: string;
}

export default () => {
  const toSweep = (flag: string, what: string, most: number, defaults: number[]) =>
    new Option(flag, `the ${what} that --sweep tries`)
      .argParser((list) => [...new Set(list.split(',').map((item) => wholeNumber(1, most)(item.trim())))])
      .default(defaults, defaults.join())
      .implies({ sweep: true });
  return generalCommand('load', 'load-test workers with dumps, on scratch topics and a scratch database', load)
    .argument('<dump...>', 'files, gzipped or not')
    .requiredOption('--brokers <list>', 'host:port, with commas; KAFKA_BROKERS is never read')
    .requiredOption('--database <url>', 'a Postgres server to create the database on; DATABASE_URL is never read')
    .option('--redis <url>', 'deduplicate through Redis; REDIS_URL is never read')
    .option('--topic <name>', 'read every record as one of this topic', topicName)
    .option('--rate <records>', 'records a second (default: a backlog, flat out)', wholeNumber(1, 1e9))
    .option('--workers <count>', 'worker processes', wholeNumber(1, 32), 1)
    .addOption(new Option('--sweep', 'try batch sizes and concurrencies, and print the best').conflicts('rate'))
    .addOption(toSweep('--batch-sizes <list>', 'values of batch.maxEvents', 100_000, [250, 1000, 4000]))
    .addOption(toSweep('--concurrencies <list>', 'values of concurrency', 1000, [1, 3, 6]))
    .option('--report <file>', 'where to write the HTML report', htmlName, 'load-report.html');
};

/** So that a slip of the hand overwrites no dump. */
function htmlName(path: string): string {
  if (/\.html?$/i.test(path)) return path;
  throw new InvalidArgumentError('Give a name that ends in .html.');
}

async function load({ program, config, flags: shared }: Invocation, paths: string[], flags: Flags) {
  const given = await readGivenConfig(shared.config, program.topologies);
  // The workers are this very program, under the same loaders. A debugger's port can be taken only once.
  const worker = [...process.execArgv.filter((flag) => !flag.startsWith('--inspect')), program.argv[1]!, 'run'];
  await checkFlags(flags, config);
  const dumps = await surveyDumps(paths, flags.topic, config);
  const grid: Knobs[] = flags.sweep
    ? flags.batchSizes.flatMap((maxEvents) => flags.concurrencies.map((concurrency) => ({ maxEvents, concurrency })))
    : [{}];

  const setting = { servers: flags, config, signal: interruption() };
  const trials: Trial[] = [];
  for (const [index, knobs] of grid.entries()) {
    const label = flags.sweep ? `Run ${index + 1} of ${grid.length}: ` : '';
    const plan = { given, worker, dumps, knobs, label, rate: flags.rate, workers: flags.workers };
    trials.push(await Scratch.use(setting, (scratch) => runTrial(scratch, plan)));
  }
  const fastest = trials.reduce((best, trial) => (trial.recordsPerSecond > best.recordsPerSecond ? trial : best));
  // A run that lost something matters more than a fast one.
  const failed = trials.find(({ faults }) => faults.length > 0);
  const shown = failed ?? fastest;
  const sweep = flags.sweep ? trials : undefined;

  await writeFile(flags.report, htmlReport(paths, shown, sweep));
  if (failed || dumps.unreadable > 0) process.exitCode = 1;
  const report = `Report: ${flags.report}`;
  return {
    json: { ...shown, sweep: sweep?.map((trial) => ({ ...trial, samples: undefined })) },
    text:
      sweep && !failed ? [...sweepLines(sweep, fastest, config), `# ${report}`] : [...summaryLines(shown), '', report],
  };
}

async function checkFlags({ brokers, database, redis, report }: Flags, config: Config): Promise<void> {
  if (!/\w/.test(brokers)) throw new UsageError('--brokers is empty: give host:port');
  if (!URL.canParse(database))
    throw new UsageError('--database must look like postgres://USER:PASSWORD@HOST:PORT/NAME');
  await access(`${dirname(report)}/`, constants.W_OK).catch(() => {
    throw new UsageError(`--report: ${dirname(report)} is not a folder that can be written to`);
  });
  requireRedisIfNeeded(config, Boolean(redis), 'pass --redis');
  if (redis === undefined) return;
  // A worker would carry on without it, and the figures would be of another set-up.
  const client = await connectRedis(redis, config.settings.postgres.connectTimeout, '--redis');
  const problem = await client.problem().finally(() => client.disconnect());
  if (problem) throw new Error(`The Redis of --redis cannot be used: ${problem}`);
}
