import { z } from 'zod';
import { TOPIC_NAME } from '../../kafka/client/topic-name.ts';
import { METADATA_FIELDS, type MetadataField } from '../../codec/metadata/metadata.ts';
import { PRESET_NAMES } from '../../codec/metadata/presets.ts';
import { KEY_FORMATS } from '../../codec/record-key.ts';
import type { Topology } from '../topology.ts';
import { age, size, timeout } from '../../core/units.ts';
import { allowingQuotes } from './quoted.ts';
import { count, keys, section } from './sections.ts';
import { topologySettings, type TopologySettings } from './topology-settings.ts';

const topicName = z.string().regex(TOPIC_NAME, 'expected a Kafka topic name');
const inBody = z.strictObject({ body: z.string().min(1) });
const place = z.union([z.strictObject({ header: z.string().min(1) }), inBody], {
  error: 'expected { header: NAME } or { body: PATH }',
});
const places = Object.fromEntries(METADATA_FIELDS.map((field) => [field, place.optional()]));
const mapping = z.strictObject({
  ...(places as Record<MetadataField, z.ZodOptional<typeof place>>),
  payload: inBody.optional(),
});

/** What is left out is as the pipeline declares it. */
export const topicFormat = z.object({
  metadata: z
    .union([z.enum(PRESET_NAMES), mapping])
    .nullish()
    .describe('A preset, or the place of each field'),
  format: z.enum(['json', 'registry']).optional().describe('registry: Avro, Protobuf or JSON Schema, by its id'),
  keyFormat: z.enum(KEY_FORMATS).optional().describe("How the records' keys are encoded"),
});

export const topicSettings = keys({
  name: topicName.optional().describe('The name on your cluster'),
  maxEventBytes: size.prefault('1MiB').describe('A larger value is dead-lettered unread'),
  ignoreEventTypes: z.array(z.string()).default([]).describe('Event types to pass over'),
  ...topicFormat.shape,
});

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
    .describe('What all partitions may buffer together, after decompression. Remembered rows take half as much again'),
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
  return allowingQuotes(z.strictObject({ ...engineSettings, topologies: keys(Object.fromEntries(sections)) }));
}
