import type { z } from 'zod';
import type { Backoff } from '../../core/backoff.ts';
import { UsageError } from '../../core/errors.ts';
import type { WireSettings } from '../../operators/delivery.ts';
import type { MetadataSetting } from '../../codec/metadata/presets.ts';
import { readersFor } from '../../codec/read-settings.ts';
import { Outputs } from '../../codec/registry/outputs.ts';
import { SchemaRegistry } from '../../codec/registry/registry.ts';
import type { Migrations } from '../../state/migrate.ts';
import { engineMigrations } from '../../state/migrations/index.ts';
import { storedTables } from '../../state/tables/table.ts';
import type { PipelineId } from '../../state/stored-record.ts';
import type { KnownTopic } from '../../state/topics.ts';
import type { Pipeline } from '../pipeline.ts';
import type { Topology } from '../topology.ts';
import { topicsBefore } from './after.ts';
import { settingsSchema, topicFormat, topicSettings, type Settings } from './schema.ts';
import type { TopologySettings } from './topology-settings.ts';

/** A pipeline with the config applied. Its topics have their names on the cluster. */
export interface ActivePipeline extends PipelineId {
  readonly declaration: Pipeline;
  /** Another pipeline of its topology, by its topic as declared. */
  readonly sibling: (topic: string) => ActivePipeline | undefined;
  readonly topic: string;
  readonly publishes: readonly string[];
  readonly deadLetterTopic: string;
  /** The topics whose older records go first. */
  readonly after: readonly string[];
  readonly waitDelays: readonly number[];
  readonly retry: Backoff;
  /** A batch ends early once it has this much to publish and schedule. */
  readonly maxBatchBytes: number;
  /** For the rows that it last wrote, if its state is a `table`. */
  readonly maxRememberedBytes: number;
  /** It publishes nothing while this topology recovers from a restore: its own, or the one that it overtakes. */
  readonly withheldBy: string | undefined;
  /** Whether another topology handles its records in full. */
  readonly overtakes: boolean;
  /** The topology from which the ids of its events are derived. After a restore, either of the two may make one again. */
  readonly publishesAs: string;
  /** As the config or the pipeline gives it. */
  readonly metadata: MetadataSetting;
  readonly wire: WireSettings;
  /** Called before a batch that has scheduled a timer writes anything. It may throw. */
  readonly beforeSchedule?: () => void;
}

export interface ActiveTopology {
  readonly name: string;
  readonly declaration: Topology;
  readonly enabled: boolean;
  readonly group: string;
  readonly deadLetterTopic: string;
  readonly settings: TopologySettings;
  readonly pipelines: readonly ActivePipeline[];
}

export interface Config {
  readonly settings: Settings;
  /** Those that run, each as a consumer group. */
  readonly topologies: readonly ActiveTopology[];
  /** Those that run ahead of one of these in its workers. */
  readonly overtakers: readonly ActiveTopology[];
  readonly disabledTopologies: readonly ActiveTopology[];
  /** The engine's, then those of the topologies that run. */
  readonly migrations: readonly Migrations[];
  /** Shared by the topics with `format: registry`. The engine gives it its URL. */
  readonly schemaRegistry: SchemaRegistry;
  /** The name on the cluster of a topic as declared. */
  readonly topicName: (declared: string) => string;
}

/** Checks a config document and applies it to `declared`. A fault is a `UsageError` that names its path. */
export function resolveConfig(document: unknown, declared: readonly Topology[]): Config {
  refuseRepeats(
    'Two topologies are named',
    declared.map(({ name }) => name),
  );
  const parsed = settingsSchema(declared).safeParse(document ?? {});
  if (!parsed.success) throw new UsageError(parsed.error.issues.slice(0, 3).map(describeIssue).join('; '));
  const settings = parsed.data;
  const topicName = (name: string) => settings.topics[name]?.name ?? name;
  const schemaRegistry = new SchemaRegistry();
  const pipelinesOf = new Map(
    declared.map((each) => [each, each.pipelines(settings.topologies[each.name] as TopologySettings)]),
  );
  const all = declared.map((topology) => activate(topology, pipelinesOf, { settings, topicName, schemaRegistry }));
  refuseUnknownTopics(settings, all);

  const topologies = all.filter(({ enabled, declaration }) => enabled && declaration.overtakes === undefined);
  const overtakers = all.filter((each) => overtakesOneOf(topologies, each, declared));
  refuseRepeats(
    'Two topologies have the group',
    topologies.map(({ group }) => group),
  );
  const migrations = [
    ...new Set([
      engineMigrations,
      ...[...topologies, ...overtakers].flatMap(({ declaration }) => declaration.migrations ?? []),
    ]),
  ];
  refuseRepeats(
    'Two sets of migrations are named',
    migrations.map(({ name }) => name),
  );
  return {
    settings,
    topologies,
    overtakers,
    disabledTopologies: all.filter((each) => !topologies.includes(each) && !overtakers.includes(each)),
    migrations,
    topicName,
    schemaRegistry,
  };
}

function overtakesOneOf(
  running: readonly ActiveTopology[],
  topology: ActiveTopology,
  declared: readonly Topology[],
): boolean {
  const {
    name,
    enabled,
    settings,
    declaration: { overtakes },
  } = topology;
  if (overtakes === undefined) return false;
  if (!declared.some((each) => each.name === overtakes && each.overtakes === undefined))
    throw new UsageError(`${name} overtakes ${overtakes}, but no topology with a group of its own is named so.`);
  if (running.some((each) => each.name === overtakes)) return enabled;
  if (settings.enabled)
    throw new UsageError(`topologies.${name}: it runs in the workers of ${overtakes}, so enable both or neither`);
  return false;
}

/** The format in which a topic is written: the config's, or else the one in which a pipeline reads it. */
function formatOf(topic: string, { topics }: Settings, readers: readonly Pipeline[]): string {
  return topics[topic]?.format ?? readers.find((each) => each.topic === topic && each.format)?.format ?? 'json';
}

function activate(
  declaration: Topology,
  pipelinesOf: ReadonlyMap<Topology, readonly Pipeline[]>,
  { settings: all, topicName, schemaRegistry }: Pick<Config, 'settings' | 'topicName' | 'schemaRegistry'>,
): ActiveTopology {
  const { name, overtakes } = declaration;
  const recovering = pipelinesOf.keys().find((each) => each.name === (overtakes ?? name));
  const settings = all.topologies[name] as TopologySettings;
  const deadLetterTopic = topicName(declaration.deadLetterTopic);
  const before = topicsBefore(name, pipelinesOf.get(declaration)!);
  const readers = [...pipelinesOf.values()].flat();
  const isEnabled = (each: Topology) => all.topologies[each.name]!.enabled ?? each.enabled ?? true;
  const running = [...pipelinesOf].flatMap(([each, own]) => (isEnabled(each) ? own : []));
  const tables = running.filter(({ state }) => storedTables.has(state));
  const pipelines: ActivePipeline[] = pipelinesOf.get(declaration)!.map((pipeline): ActivePipeline => {
    const { maxEventBytes, ignoreEventTypes, ...given } = all.topics[pipeline.topic] ?? topicSettings.parse({});
    const fault = topicFormat.safeParse(pipeline).error?.issues[0];
    if (fault) throw new UsageError(`In the pipeline of ${pipeline.topic}, ${describeIssue(fault)}`);
    if (overtakes !== undefined && pipeline.calls.size > 0)
      throw new UsageError(`${name} overtakes ${overtakes}, so leave its calls to that one.`);
    const { format = pipeline.format ?? 'json', keyFormat = pipeline.keyFormat } = given;
    const metadata = given.metadata ?? pipeline.metadata ?? {};
    const encoded = declaredOutputs(pipeline).filter((topic) => formatOf(topic, all, readers) === 'registry');
    return {
      topology: name,
      pipeline: pipeline.topic,
      declaration: pipeline,
      sibling: (topic) => pipelines.find((each) => each.pipeline === topic),
      topic: topicName(pipeline.topic),
      publishes: declaredOutputs(pipeline).map(topicName),
      deadLetterTopic,
      after: before.get(pipeline)!.map(topicName),
      waitDelays: settings.waitDelays,
      retry: all.retry,
      maxBatchBytes: all.memoryBudget / 2 / settings.concurrency,
      maxRememberedBytes: tables.includes(pipeline) ? all.memoryBudget / 2 / tables.length : 0,
      withheldBy: recovering?.recovery?.withholdsEvents ? recovering.name : undefined,
      overtakes: overtakes !== undefined,
      publishesAs: overtakes ?? name,
      metadata,
      wire: {
        ...readersFor({ metadata, format, keyFormat }, schemaRegistry),
        outputs: new Outputs(schemaRegistry, encoded.map(topicName)),
        maxEventBytes,
        maxOutgoingBytes: all.kafka.maxRecordBytes,
        ignoreEventTypes: new Set(ignoreEventTypes),
        topicName,
      },
    };
  });
  refuseRepeats(
    `${name} has two pipelines for`,
    pipelines.map(({ topic }) => topic),
  );
  return {
    name,
    declaration,
    enabled: isEnabled(declaration),
    group: settings.group ?? declaration.group,
    deadLetterTopic,
    settings,
    pipelines,
  };
}

/** Whether Redis is all that a topology writes to, dead letters aside. Inbox marks, calls and outgoing events need Postgres. */
export function livesInRedis({ pipelines }: Pick<ActiveTopology, 'pipelines'>): boolean {
  return pipelines.every(
    ({ declaration: { state, stages, calls } }) =>
      state.needsRedis &&
      state.redisOnly &&
      calls.size === 0 &&
      !stages.some(({ name }) => name === 'dedupe' || name === 'fanOut'),
  );
}

export function declaredOutputs({ stages }: Pipeline): readonly string[] {
  return stages.find(({ name }) => name === 'fanOut')?.subjects ?? [];
}

export function enabledTopology({ topologies, overtakers }: Config, name: string): ActiveTopology {
  const topology = [...topologies, ...overtakers].find((each) => each.name === name);
  if (topology) return topology;
  const enabled = topologies.map((each) => each.name).join(', ') || 'none';
  throw new UsageError(`The topology ${name} is not enabled in this config, which has: ${enabled}`);
}

/** Every topic that a topology reads or writes, by its name as declared. */
export function declaredTopics({ declaration, pipelines }: ActiveTopology): string[] {
  return [
    declaration.deadLetterTopic,
    ...pipelines.flatMap((each) => [each.pipeline, ...declaredOutputs(each.declaration)]),
  ];
}

/** The topics of the topologies that run, as `publish` must know them. */
export function knownTopics({ topologies, disabledTopologies, settings, topicName }: Config): KnownTopic[] {
  const readers = [...topologies, ...disabledTopologies].flatMap(({ pipelines }) =>
    pipelines.map((each) => each.declaration),
  );
  return [...new Set(topologies.flatMap(declaredTopics))].map((declared) => ({
    declared,
    name: topicName(declared),
    format: formatOf(declared, settings, readers),
    max_bytes: settings.kafka.maxRecordBytes,
  }));
}

function refuseUnknownTopics(settings: Settings, topologies: readonly ActiveTopology[]): void {
  const known = topologies.flatMap(declaredTopics);
  const unknown = Object.keys(settings.topics).find((topic) => !known.includes(topic));
  if (unknown)
    throw new UsageError(`topics.${unknown}: no topology declares this topic; \`describe\` lists those that they do`);
}

function refuseRepeats(fault: string, names: readonly string[]): void {
  const repeated = names.find((name, index) => names.indexOf(name) !== index);
  if (repeated) throw new UsageError(`${fault} ${repeated}.`);
}

function describeIssue(issue: z.core.$ZodIssue): string {
  if (issue.code === 'invalid_union' && issue.message === 'Invalid input') {
    // The option that got inside the value is the one that was meant.
    const issues = issue.errors.flat();
    const meant = issues.find(({ path, code }) => path.length > 0 || code === 'unrecognized_keys') ?? issues[0];
    if (meant) return describeIssue({ ...meant, path: [...issue.path, ...meant.path] });
  }
  if (issue.code === 'unrecognized_keys')
    return issue.keys.map((key) => `${[...issue.path, key].join('.')}: unknown key`).join('; ');
  return `${issue.path.join('.') || 'the top level'}: ${issue.message.replace('Invalid input: ', '')}`;
}
