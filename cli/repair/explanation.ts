import type { Sql } from '../../core/database.ts';
import { findSubjects, readSyncState, type Subject } from '../../identity/operations/subject.ts';
import { COMPANIES, TALENT_TENANTS, TALENT_USERS, USERS } from '../../identity/topics.ts';
import { partitionOf } from '../../kafka/partition-of.ts';
import { countOutbox, isRelayed, waitingUnder } from '../../state/backlog.ts';
import { searchLetters } from '../../state/dead-letter-search.ts';
import type { Config } from '../../topology/config/config.ts';
import { lookAtGroups } from './connections.ts';
import { maskedLetter, withMaskedDependency } from '../../codec/masked-record.ts';

const LETTERS_SHOWN = 100;
const TOPICS = { user: [TALENT_USERS, USERS], company: [TALENT_TENANTS, COMPANIES] } as const;

/** One topology's progress on a topic that carries the subject's events. */
export interface Reading {
  readonly topology: string;
  readonly topic: string;
  /** Where `kafka.partitioner` puts the key. Talent may partition in another way, hence `topicLag`. */
  readonly partition?: number;
  readonly lag?: number;
  readonly topicLag?: number;
  readonly workers?: number;
  readonly paused: boolean;
  readonly problem?: string;
}

export type Explanation = Awaited<ReturnType<typeof gather>>;

/** Every place where an event of this user or company can be held up. It holds no personal data. */
export async function gather(sql: Sql, config: Config, id: string) {
  const [subject, ...namesakes] = await findSubjects(sql, id);
  const ids = { talentId: subject ? subject.talentId : id, pinId: subject?.id };
  const keys = [ids.talentId ?? [], ids.pinId ?? []].flat();
  const sync = ids.talentId ? await readSyncState(sql, ids.talentId) : undefined;
  const letters = (status: 'open' | 'discarded') => searchLetters(sql, { keys, status }, { limit: LETTERS_SHOWN });
  const kind = subject?.kind ?? sync?.kind;
  return {
    subject: subject ?? null,
    /** Others who have this id, as after a merge. */
    namesakes,
    sync: sync ?? null,
    waiting: (await waitingUnder(sql, keys)).map(withMaskedDependency),
    deadLetters: [...(await letters('open')), ...(await letters('discarded'))].map(maskedLetter),
    outbox: ids.pinId ? await countOutbox(sql, [ids.pinId]) : [],
    relayed: await isRelayed(sql),
    readings: await readingsOf(config, kind ? [kind] : ['user', 'company'], ids),
  };
}

async function readingsOf(
  config: Config,
  kinds: readonly Subject['kind'][],
  { talentId, pinId }: { talentId: string | null; pinId: string | undefined },
): Promise<Reading[]> {
  const keys = new Map<string, string | null | undefined>();
  for (const kind of kinds) keys.set(TOPICS[kind][0], talentId).set(TOPICS[kind][1], pinId);
  const readers = config.topologies
    .map((topology) => ({ ...topology, pipelines: topology.pipelines.filter(({ pipeline }) => keys.get(pipeline)) }))
    .filter(({ pipelines }) => pipelines.length > 0);
  const groups = await lookAtGroups(config, readers);

  return readers.flatMap(({ name: topology, pipelines, settings: { paused } }, index) =>
    pipelines.map(({ pipeline, topic }): Reading => {
      const { partitions: all, workers, problem } = groups[index]!;
      if (problem) return { topology, topic, paused, problem };
      const partitions = all.filter((each) => each.topic === topic);
      const partition = partitionOf(keys.get(pipeline)!, partitions.length, config.settings.kafka.partitioner);
      const topicLag = partitions.reduce((sum, { lag }) => sum + lag, 0);
      return { topology, topic, partition, lag: partitions[partition]?.lag, topicLag, workers, paused };
    }),
  );
}
