import { chessboardScopes } from '../../identity/chessboard-scopes/topology.ts';
import { talentSync } from '../../identity/talent-sync/topology.ts';
import { ACCESS, CHESSBOARD_PROJECTS, COMPANIES, TALENT_TENANTS, TALENT_USERS, USERS } from '../../identity/topics.ts';
import type { Deployment } from '../support/deployment.ts';
import { until } from '../support/until.ts';
import { readDatabase } from './database.ts';
import type { History, Message } from './history.ts';

const READERS = {
  [TALENT_TENANTS]: talentSync.name,
  [TALENT_USERS]: talentSync.name,
  [CHESSBOARD_PROJECTS]: chessboardScopes.name,
};

/** Reads what Kafka and Postgres hold. The input too: a producer that is interrupted may have repeated records. */
export async function observe(deployment: Deployment): Promise<Omit<History, 'expected' | 'exits'>> {
  const { db, kafka, topic, group, prefix } = deployment;
  const readTopic = async (name: string) =>
    (await deployment.read(name)).map(({ partition, offset, key, headers, value }) => {
      headers['x-source-topic'] &&= headers['x-source-topic'].replace(`${prefix}.`, '');
      return { topic: name, partition, offset, key, headers, value } as Message;
    });
  const read = async (...names: string[]) => (await Promise.all(names.map(readTopic))).flat();
  const readOffsets = async ([name, topology]: [string, string]) => ({
    topic: name,
    committed: await kafka.committedOffsets(group(topology), topic(name)),
    ends: await kafka.endOffsets(topic(name)),
  });

  const [input, published, dlq, stored] = await Promise.all([
    read(...Object.keys(READERS)),
    read(COMPANIES, USERS, ACCESS),
    read(talentSync.deadLetterTopic, chessboardScopes.deadLetterTopic),
    readDatabase(db),
  ]);
  return {
    input,
    actual: { published, dlq, ...stored },
    dlqRowsWritten: await db.count('dlq_rows'),
    unsentEvents: await db.count('pin_stream.outbox'),
    offsets: await until("the groups' offsets", () => Promise.all(Object.entries(READERS).map(readOffsets))),
  };
}
