import { z } from 'zod';
import { TOPIC_NAME } from '../../kafka/topic-name.ts';
import { METADATA_FIELDS, type MetadataField } from '../../codec/metadata.ts';
import { PRESET_NAMES } from '../../codec/presets.ts';
import type { Topology } from '../topology.ts';
import { age, asIsoTime, delay, size, timeout } from '../../core/units.ts';

const count = z.int().positive();
const topicName = z.string().regex(TOPIC_NAME, 'expected a Kafka topic name');
const zonedTime = z.preprocess(
  (given) => (typeof given === 'string' ? asIsoTime(given) : given),
  z.iso.datetime({ offset: true }).transform((time) => new Date(time)),
);

/** A heading with nothing under it is an empty section. */
function section<Schema extends z.ZodType>(schema: Schema) {
  return z.preprocess((given) => given ?? {}, schema).prefault({} as never);
}
const keys = <Shape extends z.ZodRawShape>(shape: Shape) => section(z.strictObject(shape));

const inBody = z.strictObject({ body: z.string().min(1) });
const place = z.union([z.strictObject({ header: z.string().min(1) }), inBody], {
  error: 'expected { header: NAME } or { body: PATH }',
});
const places = Object.fromEntries(METADATA_FIELDS.map((field) => [field, place.optional()]));
const mapping = z.strictObject({
  ...(places as Record<MetadataField, z.ZodOptional<typeof place>>),
  payload: inBody.optional(),
});

export const topicSettings = keys({
  name: topicName.optional().describe('The name on your cluster'),
  maxEventBytes: size.prefault('1MiB').describe('A larger value is dead-lettered unread'),
  ignoreEventTypes: z.array(z.string()).default([]).describe('Event types to pass over'),
  metadata: section(z.union([z.enum(PRESET_NAMES), mapping])).describe('A preset, or the place of each field'),
  format: z.enum(['json', 'registry']).default('json').describe('registry: Avro, Protobuf or JSON Schema, by its id'),
});

/** The settings that a running worker takes over. */
const tuning = {
  batch: keys({
    maxEvents: count.max(100_000).default(1000).describe('Events in one transaction'),
    linger: delay.prefault('5ms').describe('How long a batch may wait to fill up'),
  }),
  concurrency: count.max(1000).default(3).describe('Batches in flight, on disjoint partitions'),
  buffer: section(
    z
      .strictObject({ high: size.prefault('4MiB'), low: size.prefault('1MiB') })
      .refine(({ high, low }) => low < high, 'low must be less than high (they are 1MiB and 4MiB by default)'),
  ).describe('Per partition: fetching pauses above high and resumes at low'),
  maxRate: z.number().positive().nullish().describe('Events a second per worker'),
  paused: z.boolean().default(false),
};
export const TUNING_KEYS = Object.keys(tuning) as (keyof Tuning)[];
export type Tuning = z.output<z.ZodObject<typeof tuning>>;

const topologySettings = {
  enabled: z.boolean().optional(),
  group: z.string().min(1).optional(),
  startFrom: z
    .union([z.enum(['earliest', 'latest']), zonedTime], {
      error: 'expected earliest, latest or a time with its zone, such as 2026-03-01T09:00:00Z',
    })
    .default('earliest')
    .describe('Only for a partition that has no position yet'),
  onRestore: z
    .enum(['recover', 'halt'])
    .default('recover')
    .describe('What to do when the database has gone back in time'),
  waitDelays: z
    .array(delay)
    .prefault(['30s', '1m', '2m', '4m', '8m', '16m'])
    .describe('Between the attempts of a waiting event'),
  ...tuning,
};
export type TopologySettings = z.output<z.ZodObject<typeof topologySettings>> & Record<string, unknown>;

const engineSettings = {
  module: z.string().min(1).optional().describe('A module that exports your own topologies, relative to this file'),
  kafka: keys({
    createTopics: z.boolean().default(false).describe('Create missing source, output and DLQ topics'),
    partitions: count.default(6).describe('For created topics'),
    replicationFactor: count.optional().describe("For created topics; the broker's default otherwise"),
    partitioner: z.enum(['murmur2', 'crc32']).default('murmur2'),
    compression: z.enum(['none', 'gzip', 'snappy', 'lz4', 'zstd']).default('none').describe('For what is published'),
    sessionTimeout: timeout.prefault('15s').describe('How long a silent worker keeps its partitions'),
    requestTimeout: timeout.prefault('30s'),
    maxRecordBytes: size.prefault(1_048_000).describe('The largest record, and request, that the brokers accept'),
  }),
  postgres: keys({
    poolSize: count.min(2).default(16),
    connectTimeout: timeout.prefault('10s'),
    statementTimeout: timeout.prefault('30s'),
    idleTransactionTimeout: timeout.prefault('20s').describe('How long a frozen worker keeps its locks'),
    preparedStatements: z.boolean().default(true).describe('Never used behind PgBouncer, whatever this says'),
  }),
  redis: keys({
    timeout: timeout.prefault('1s'),
    markTtl: age.prefault('6h').describe('How long Redis remembers an event; at most half of retention.inbox counts'),
  }),
  outbox: keys({
    limit: count.default(100_000).describe('Unsent events of a topic above which its pipelines pause'),
    lease: timeout.prefault('10s').describe('How long a silent worker keeps its turn at the relay'),
  }),
  memoryBudget: size
    .refine((bytes) => bytes >= 4 * 2 ** 20, 'expected at least 4MiB')
    .prefault('32MiB')
    .describe('What all partitions may buffer together, after decompression'),
  retry: keys({ min: timeout.prefault('1s'), max: timeout.prefault('60s') }).describe('Backoff during an outage'),
  retention: keys({ inbox: age.prefault('14d'), deadLetters: age.prefault('30d') }),
  shutdownTimeout: timeout.prefault('25s'),
  topics: section(z.record(z.string(), topicSettings)).describe('By the name that the topology declares'),
};

export type Settings = z.output<z.ZodObject<typeof engineSettings>> & {
  readonly topologies: Readonly<Record<string, TopologySettings>>;
};

/** The config file's schema, which depends on the topologies at hand. */
export function settingsSchema(topologies: readonly Topology[]): z.ZodType<Settings> {
  const sections = topologies.map(({ name, options }) => [name, keys({ ...options, ...topologySettings })] as const);
  return z.strictObject({ ...engineSettings, topologies: keys(Object.fromEntries(sections)) });
}
