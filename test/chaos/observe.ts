import { Redis } from 'ioredis';
import { chessboardScopes } from '../../identity/chessboard-scopes/topology.ts';
import { gatewayUsers } from '../../identity/consumers/topologies.ts';
import { talentBlocks } from '../../identity/talent-blocks/topology.ts';
import { talentSync } from '../../identity/talent-sync/topology.ts';
import { ACCESS, COMPANIES, USERS } from '../../identity/topics.ts';
import { inboxId } from '../../state/inbox/inbox.ts';
import type { Deployment } from '../support/deployment.ts';
import { until } from '../support/until.ts';
import { readDatabase, readReplicas } from './database.ts';
import type { Effects, Message, Row } from './history.ts';
import { isTalentBlock } from './overtaken.ts';
import { READER_OF, READINGS, REPLICA_SCHEMAS } from './topologies.ts';
import { ENTRIES, journal, TOTALS } from './workloads/journal.ts';
import { PAYMENTS, RECEIPTS } from './workloads/orders.ts';
import { TAKINGS } from './workloads/store.ts';

export async function readMessages({ read, prefix }: Deployment, topic: string): Promise<Message[]> {
  return (await read(topic)).map(({ partition, offset, timestamp, key, headers, value }) => {
    headers['x-source-topic'] &&= headers['x-source-topic'].replace(`${prefix}.`, '');
    return { topic, partition, offset, timestamp, key, headers, value } as Message;
  });
}

/**
 * Reads what the servers hold. The input too, after that of `deleted` topics: a producer that is interrupted may have
 * repeated records.
 */
export async function observe(deployment: Deployment, deleted: Message[]) {
  const { db, kafka, topic, group } = deployment;
  const read = async (...names: string[]) =>
    (await Promise.all(names.map((name) => readMessages(deployment, name)))).flat();
  const readOffsets = async ([name, topology]: [string, string]) => ({
    topic: `${topology} on ${name}`,
    committed: await kafka.committedOffsets(group(topology), topic(name)),
    ends: await kafka.endOffsets(topic(name)),
  });

  const [input, published, outputs, dlq, { tables, letters, inbox }, replicas, gateway] = await Promise.all([
    read(...Object.keys(READER_OF)),
    read(COMPANIES, USERS, ACCESS),
    read(RECEIPTS, TOTALS),
    read(talentSync.deadLetterTopic, chessboardScopes.deadLetterTopic),
    readDatabase(db),
    readReplicas(db),
    readGateway(deployment.env.REDIS_URL!),
  ]);
  // The replicas, `talent-blocks` and the workloads share the inbox, and the references know none of them.
  for (const { headers } of published.filter((sent) => sent.topic === USERS))
    for (const consumer of Object.keys(REPLICA_SCHEMAS)) inbox.delete(inboxId(consumer, headers.MessageId!));
  for (const { headers } of input.filter(isTalentBlock))
    inbox.delete(inboxId(talentBlocks.name, `talent-sync:user-blocked:${headers.MessageId}`));
  for (const { topic: name, headers } of input)
    if (name === PAYMENTS || name === ENTRIES || name === TAKINGS)
      inbox.delete(inboxId(READER_OF[name]!, headers.MessageId!));

  return {
    input: [...deleted, ...input],
    actual: { published, dlq, letters, inbox, tables },
    outputs,
    replicas: { ...replicas, [gatewayUsers.name]: gateway },
    counters: await db.rows('SELECT * FROM counters'),
    accounts: await db.rows('SELECT key, cents - interest AS cents FROM accounts'),
    orders: await db.rows('TABLE orders'),
    totals: await db.rows('TABLE totals'),
    replayed: await db.count(`pin_stream.dead_letters WHERE topology = '${journal.name}' AND status = 'resolved'`),
    withheld: new Set<string>((await db.rows('TABLE withheld')).map(({ mark }) => mark)),
    dlqRowsWritten: await db.count('dlq_rows'),
    unsentEvents: await db.count('pin_stream.outbox'),
    offsets: await until("the groups' offsets", () => Promise.all(READINGS.map(readOffsets))),
  };
}

/** Takes out the users and companies that PIN changes too, since timing decides their versions and what is published. */
export function withoutContested(effects: Effects, ids: string[]) {
  const split = <Keyed extends { key: string }>(all: Keyed[]) => ({
    theirs: [],
    rest: [],
    ...Object.groupBy(all, ({ key }) => (ids.includes(key) ? 'theirs' : 'rest')),
  });
  const [events, users] = [split(effects.published), split(effects.tables.users!)];
  const companies = effects.tables.companies!.map((row) => (ids.includes(row.key) ? { ...row, version: null } : row));
  const rest: Effects = {
    ...effects,
    published: events.rest,
    tables: { ...effects.tables, companies, users: users.rest },
  };
  return { rest, published: events.theirs, users: users.theirs };
}

async function readGateway(url: string): Promise<Row[]> {
  const [redis, prefix] = [new Redis(url), 'gateway:user:'];
  const readUser = async (name: string) => {
    const { status, version } = await redis.hgetall(name);
    return { key: name.slice(prefix.length), status, version: Number(version) };
  };
  try {
    return await Promise.all((await redis.keys(`${prefix}*`)).map(readUser));
  } finally {
    redis.disconnect();
  }
}
