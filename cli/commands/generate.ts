import { Command, InvalidArgumentError } from 'commander';
import { UsageError } from '../../core/errors.ts';
import { generateEvents, type GenerateOptions, type Mix } from '../../identity/samples/generate.ts';
import { partitionOf } from '../../kafka/partition-of.ts';
import { share, wholeNumber } from '../arguments.ts';
import { inChunks } from '../chunks.ts';
import { readConfig, type CommonFlags } from '../context.ts';
import { writeDump } from '../write-dump.ts';

type Flags = Omit<GenerateOptions, 'partitionOf'> & CommonFlags & { out: string };

const CHUNK_RECORDS = 200;

export function generateCommand(): Command {
  return new Command('generate')
    .summary('make up a realistic dump of the incoming topics')
    .description('Make up a realistic dump of the incoming topics. The same flags give the same bytes.')
    .option('--events <count>', 'records in all', wholeNumber(0, 1e9), 10_000)
    .option(
      '--companies <count>',
      'created first (default: 200, or a tenth of the events if fewer)',
      wholeNumber(1, 100_000),
    )
    .option('--partitions <count>', 'partitions of each topic', wholeNumber(1, 10_000), 6)
    .option('--seed <number>', 'another seed gives other ids and people', wholeNumber(0, 2 ** 32 - 1), 1)
    .option('--mix <weights>', 'user creations/updates/status events (default: 40/55/5)', mix)
    .option('--duplicates <share>', 'events that are delivered twice', share, 0)
    .option('--disorder <share>', 'events that arrive behind newer ones', share, 0)
    .option('--bad <share>', 'events that end as dead letters', share, 0)
    .option('--projects <share>', 'chessboard project events', share, 0)
    .option('--out <file>', 'where to write; - is standard output', '-')
    .action(async ({ out, ...flags }: Flags) => {
      if ((flags.companies ?? 0) > flags.events) throw new UsageError('--companies must not be above --events');
      const { settings, topicName } = await readConfig(flags);
      const records = generateEvents({
        ...flags,
        partitionOf: (key, count) => partitionOf(key, count, settings.kafka.partitioner),
      }).map((record) => ({ ...record, topic: topicName(record.topic) }));
      await writeDump(out, inChunks(records, CHUNK_RECORDS), flags.events);
    });
}

function mix(text: string): Mix {
  const [creations = 0, updates = 0, statuses = 0] =
    /^(\d{1,9})\/(\d{1,9})\/(\d{1,9})$/.exec(text)?.slice(1).map(Number) ?? [];
  if (creations > 0) return { creations, updates, statuses };
  throw new InvalidArgumentError('Give three whole numbers, such as 40/55/5; the first must be above 0.');
}
