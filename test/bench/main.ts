// `./dev bench`: the worker against hand-written consumers and against COPY, on the same servers, tables and input.
import { availableParallelism, cpus, release, totalmem, type } from 'node:os';
import { Command, InvalidArgumentError } from 'commander';
import { wholeNumber } from '../../cli/arguments.ts';
import { openDatabase } from '../../runtime/connections.ts';
import { printJson, printLines } from '../../cli/output.ts';
import { openBench, type Bench } from './bench.ts';
import { GROWTH_ROWS } from './growth/cases.ts';
import { SNAPSHOT_ROWS } from './growth/snapshot.ts';
import { BASELINE_EVENTS, measure, ROWS, type Plan, type RowName } from './measure.ts';
import { judge, resultLines, runLine } from './table.ts';

const GROUPS: Record<string, string[]> = {
  peers: ['accounts', 'tuned', 'usual'],
  growth: [...GROWTH_ROWS, ...SNAPSHOT_ROWS],
};

function rowNames(list: string): RowName[] {
  const names = list.split(',').flatMap((name) => GROUPS[name] ?? name);
  const rows = ROWS.filter((row) => names.includes(row));
  if (rows.length < new Set(names).size) throw new InvalidArgumentError(`The rows are ${ROWS.join(', ')}.`);
  return rows;
}

const command = new Command('./dev bench')
  .description('measure the worker on servers of its own, or with TEST_SERVERS=dev on those of ./dev up')
  .argument('[node flags...]', "for the worker, after --: '-- --cpu-prof' leaves a profile of each process here")
  .option('--quick', 'only the baseline and the floor, once')
  .option(
    '--only <rows>',
    `some of ${ROWS.join(',')}; peers is the first three, and growth is ${GROUPS.growth!.join(',')}`,
    rowNames,
  )
  .option(
    '--runs <n>',
    'of each measurement (default: 3, and 1 of the large backlog, round trips, growth and block)',
    wholeNumber(1, 99),
  )
  .option(
    '--events <n>',
    "in the backlog; the peers' has twice as many, and the large one ten times",
    wholeNumber(2000, 1e6),
    200_000,
  )
  .option('--seconds <n>', 'of each latency run, after its warm-up', wholeNumber(1, 600), 10)
  .option('--against <commit>', 'what transfers, repeats and duplicates are compared with')
  .option('--config <file>', 'settings to try in place of the defaults')
  .option('--json', 'print the result as JSON')
  .parse();
const flags = command.opts();
const plan: Plan = {
  rows: flags.only ?? (flags.quick ? ['baseline', 'floor'] : ROWS),
  events: flags.events,
  runs: flags.runs ?? (flags.quick ? 1 : 3),
  largeRuns: flags.runs ?? 1,
  seconds: flags.seconds,
  against: flags.against,
};

async function describeMachine(bench: Bench, url: string): Promise<string> {
  const database = openDatabase(bench.config, url);
  const [postgres] = await database
    .query<{ version: string; fsync: string; commit: string }>(
      `SELECT split_part(current_setting('server_version'), ' ', 1) AS version, current_setting('fsync') AS fsync,
         current_setting('synchronous_commit') AS commit`,
    )
    .finally(() => database.close());
  return [
    `${availableParallelism()} cores of ${cpus()[0]?.model}, ${(totalmem() / 2 ** 30).toFixed(1)} GiB`,
    `${type()} ${release()}, Node ${process.versions.node}`,
    `Postgres ${postgres!.version} (fsync ${postgres!.fsync}, synchronous_commit ${postgres!.commit})`,
    `${bench.sharedServers ? 'shared' : 'private'} servers on this machine`,
  ].join('; ');
}

async function main(bench: Bench): Promise<void> {
  const { hardware, runs, idle, enrich } = await bench.withScratch(async (scratch) => ({
    hardware: await describeMachine(bench, scratch.servers.database),
    ...(await measure(bench, scratch, plan, (run) => console.error(runLine(run)))),
  }));
  const results = judge(plan, runs, idle, enrich);
  const valueOf = (name: RowName) => results.find(({ row }) => row === name)?.value;
  if (flags.json && flags.quick) return printJson({ vsBaseline: valueOf('baseline'), vsFloor: valueOf('floor') });
  if (flags.json) return printJson({ hardware, plan, results, runs, idle, enrich });
  const ran = (phase: string) => runs.some((run) => run.phase === phase);
  printLines(
    '',
    ...resultLines(results),
    '',
    `Medians; runs of each: ${plan.runs}${ran('large') ? `, and of the large backlog: ${plan.largeRuns}` : ''}.`,
    ...(ran('baseline') ? [`The baseline read the first ${Math.min(plan.events, BASELINE_EVENTS)} events.`] : []),
    `Settings: ${flags.config ?? 'the defaults'}. Every run's final state was verified.`,
    hardware,
  );
}

try {
  const bench = await openBench({ config: flags.config, against: flags.against, nodeFlags: command.args });
  await main(bench).finally(() => bench.close());
} catch (error) {
  console.error(`bench: ${(error as Error).message}`);
  process.exitCode = 1;
}
