import type { ActiveTopology } from './config/config.ts';

export interface PipelineDescription {
  readonly topic: string;
  readonly eventTypes: readonly string[];
  readonly stages: readonly string[];
  readonly sink: 'Postgres' | 'Redis';
  readonly publishes: readonly string[];
}

export interface TopologyDescription {
  readonly name: string;
  readonly group: string;
  readonly deadLetterTopic: string;
  readonly pipelines: readonly PipelineDescription[];
}

/** A topology's shape, read from its declaration. */
export function describeTopology({ name, group, deadLetterTopic, pipelines }: ActiveTopology): TopologyDescription {
  return {
    name,
    group,
    deadLetterTopic,
    pipelines: pipelines.map(({ topic, publishes, declaration: { stages, state } }) => ({
      topic,
      eventTypes: stages[0]?.subjects ?? [],
      stages: stages.map((stage) => stage.name),
      sink: state.needsRedis ? 'Redis' : 'Postgres',
      publishes,
    })),
  };
}
