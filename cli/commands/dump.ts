import { Command } from 'commander';
import { UsageError } from '../../core/errors.ts';
import { KafkaAdmin } from '../../kafka/admin.ts';
import type { KafkaConnection } from '../../kafka/connection.ts';
import { hasCode } from '../../kafka/kafka-error.ts';
import type { StreamRecord } from '../../core/record.ts';
import { Mask } from '../../identity/samples/mask.ts';
import type { TalentSyncOptions } from '../../identity/talent-sync/options.ts';
import { readTopics } from '../../kafka/read-topic.ts';
import type { Settings } from '../../topology/config/schema.ts';
import { offsetOrTime, topicName } from '../arguments.ts';
import { kafkaOf, readConfig, type CommonFlags } from '../context.ts';
import { writeDump } from '../write-dump.ts';

interface Flags extends CommonFlags {
  brokers?: string;
  from?: number | Date;
  to?: number | Date;
  mask?: boolean;
  out: string;
}

export function dumpCommand(): Command {
  return new Command('dump')
    .description('save topics up to their present end')
    .argument('<topic...>', 'the topics to save', (name, names?: string[]) => [...(names ?? []), topicName(name)])
    .option('--brokers <list>', 'host:port, with commas (default: KAFKA_BROKERS)')
    .option('--from <offset|time>', 'where each partition begins; a time is ISO 8601', offsetOrTime)
    .option('--to <offset|time>', 'what each partition ends before', offsetOrTime)
    .option('--mask', 'replace personal data')
    .option('--out <file>', 'where to write; - is standard output', '-')
    .action(dump);
}

async function dump(names: string[], { brokers, from, to, mask, out, ...common }: Flags): Promise<void> {
  if (from !== undefined && to !== undefined && typeof from === typeof to && from >= to) {
    throw new UsageError('--to must be after --from; the record at --to is left out');
  }
  const topics = [...new Set(names)];
  const config = await readConfig(common);
  const connection = kafkaOf(config, brokers);
  // This comes first, so that a mistyped topic or broker does not empty the file.
  const size = await countOffsets(connection, topics);
  const chunks = readTopics(connection, topics, { from, to });
  await writeDump(
    out,
    mask ? masked(chunks, maskFor(config.settings)) : chunks,
    (from ?? to) === undefined ? size : undefined,
  );
}

async function countOffsets(connection: KafkaConnection, topics: string[]): Promise<number> {
  const admin = new KafkaAdmin(connection);
  const sum = async (at: 'earliest' | 'latest') =>
    (await admin.offsets(topics, at)).reduce((total, { offset }) => total + offset, 0);
  try {
    return (await sum('latest')) - (await sum('earliest'));
  } catch (error) {
    throw hasCode(error, 'UNKNOWN_TOPIC_OR_PARTITION') ? new UsageError((error as Error).message) : error;
  } finally {
    await admin.close();
  }
}

/** The mask must read phones as the worker does, and leave alone the places where the config finds metadata. */
function maskFor({ topics, topologies }: Settings): Mask {
  const places = Object.values(topics).flatMap(({ metadata }) => Object.values({ ...metadata, payload: undefined }));
  return new Mask({
    region: (topologies['talent-sync'] as Partial<TalentSyncOptions> | undefined)?.phoneRegion,
    keep: places.flatMap((place) => (!place ? [] : 'header' in place ? place.header : place.body.split('.').slice(-1))),
  });
}

async function* masked(chunks: AsyncIterable<StreamRecord[]>, mask: Mask): AsyncGenerator<StreamRecord[]> {
  for await (const chunk of chunks) yield chunk.map((record) => mask.record(record));
}
