// The fault tests prove nothing unless these faults really happen.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import pg from 'pg';
import { afterTest } from '../support/after-test.ts';
import { startCli } from '../support/cli.ts';
import { createDatabase } from '../support/database.ts';
import { connectKafka, uniqueName } from '../support/kafka.ts';
import { eventually, until } from '../support/until.ts';
import { takeBackup } from './backup.ts';
import { checkout } from './host.ts';
import { startKafkaCluster } from './kafka-cluster.ts';
import { kafkaClient } from './kafka-client.ts';
import { startPgBouncer } from './pgbouncer.ts';
import { isFree } from './ports.ts';
import { startProxy } from './proxy.ts';
import { startPostgresWithStandby } from './standby.ts';
import { startService } from './start.ts';

const answersSoon = (promise) => Promise.race([promise.then(() => true), sleep(300, false)]);

test('Postgres freezes with its backends, and keeps its rows through a kill and a stop', async () => {
  const postgres = await startService('postgres');
  afterTest(() => postgres.remove());
  const { rows } = await createDatabase(postgres.url);
  await rows("CREATE TABLE kept AS SELECT lower('Я') AS word, current_setting('fsync') AS fsync");

  await postgres.freeze();
  const query = rows('SELECT 1 AS one');
  expect(await answersSoon(query)).toBe(false);
  await postgres.thaw();
  expect(await query).toEqual([{ one: 1 }]);

  for (const end of ['kill', 'stop']) {
    await postgres[end]();
    await expect(rows('SELECT 1')).rejects.toThrow(/ECONN|terminat/);
    await postgres.start();
    expect(await rows('TABLE kept')).toEqual([{ word: 'я', fsync: 'on' }]);
  }
});

test('a failover loses what the standby had not received, each time', async () => {
  const postgres = await startPostgresWithStandby();
  afterTest(() => postgres.remove());
  const { rows } = await createDatabase(postgres.url);
  await rows('CREATE TABLE words (word text)');

  for (const timeline of [2, 3]) {
    await rows("INSERT INTO words VALUES ('kept')");
    await postgres.fallBehind();
    await rows("INSERT INTO words VALUES ('lost')");
    await postgres.failOver();
    const [{ file }] = await eventually(() => rows('SELECT pg_walfile_name(pg_current_wal_lsn()) AS file'));
    expect(Number(file.slice(0, 8))).toBe(timeline);
  }
  expect(await rows('TABLE words')).toEqual([{ word: 'kept' }, { word: 'kept' }]);
});

test.each(['replaceDatabase', 'replaceTables'])(
  '%s takes a database that is in use back to its backup',
  async (way) => {
    const database = await createDatabase();
    afterTest(() => database.drop());
    await database.rows("CREATE TABLE words AS SELECT 'kept' AS word");
    const backup = await takeBackup(database.url);
    await database.rows("INSERT INTO words VALUES ('lost')");
    await backup[way]();
    expect(await eventually(() => database.rows('TABLE words'))).toEqual([{ word: 'kept' }]);
  },
);

test('Redis keeps its keys through a stop', async () => {
  const server = await startService('redis');
  const redis = new Redis(server.url, { maxRetriesPerRequest: null }).on('error', () => {});
  afterTest(
    () => server.remove(),
    () => redis.disconnect(),
  );
  await redis.set('kept', 'yes');
  await server.stop();
  expect(await isFree(server.port)).toBe(true);
  await server.start();
  expect(await redis.get('kept')).toBe('yes');
});

test('a server and its data go when their owner is killed', async () => {
  const owner = startCli([], { script: join(checkout, 'test/services/abandon.fixture.ts') });
  const { port, directory } = await owner.waitForLog('started');
  expect([await isFree(port), existsSync(directory)]).toEqual([false, true]);
  await owner.kill();
  await until('the server to go', async () => (await isFree(port)) && !existsSync(directory));
});

test('the proxy holds a query while frozen, and drops connections when cut', async () => {
  const database = await createDatabase();
  const proxy = await startProxy(database.url);
  afterTest(
    () => database.drop(),
    () => proxy.close(),
  );
  const client = new pg.Client(proxy.url).on('error', () => {});
  await client.connect();

  proxy.freeze();
  const query = client.query("SELECT repeat('x', 1000000) AS text");
  expect(await answersSoon(query)).toBe(false);
  proxy.thaw();
  expect((await query).rows[0].text).toHaveLength(1_000_000);
  proxy.cut();
  await expect(client.query('SELECT 1')).rejects.toThrow(/ECONN|EPIPE|terminated/);
});

test('PgBouncer shares one backend between the transactions of two clients', async () => {
  const database = await createDatabase();
  const bouncer = await startPgBouncer(database.url, { poolSize: 1 });
  const clients = [new pg.Client(bouncer.url), new pg.Client(bouncer.url)];
  afterTest(
    () => database.drop(),
    () => bouncer.remove(),
    ...clients.map((client) => () => client.end()),
  );
  const seen = [];
  for (const client of clients) {
    await client.connect();
    seen.push(...(await client.query('SELECT pg_backend_pid() AS pid, current_database() AS name')).rows);
  }
  expect(seen[0].name).toBe(database.name);
  expect(seen[1]).toEqual(seen[0]);
});

test('readTopic reads to the end of a topic whose last transaction was aborted', async () => {
  const kafka = await connectKafka();
  const producer = kafka.client.producer({ transactionalId: uniqueName(), createPartitioner: () => () => 0 });
  afterTest(
    () => kafka.close(),
    () => producer.disconnect(),
  );
  const topic = uniqueName();
  await kafka.createTopics([topic], { partitions: 2 });
  expect(await kafka.readTopic(topic)).toEqual([]);

  await kafka.produce(topic, [{ key: 'k', value: { a: 1 }, partition: 1, headers: { h: 'v' } }]);
  await producer.connect();
  for (const ending of ['commit', 'abort']) {
    const transaction = await producer.transaction();
    await transaction.send({ topic, messages: [{ value: ending }] });
    await transaction[ending]();
  }
  expect(await kafka.readTopic(topic)).toMatchObject([
    { partition: 0, key: null, value: 'commit' },
    { partition: 1, key: 'k', value: '{"a":1}', headers: { h: 'v' } },
  ]);

  const groupId = uniqueName();
  expect(await kafka.committedOffsets(groupId, topic)).toEqual({});
  await kafka.admin.setOffsets({ groupId, topic, partitions: [{ partition: 1, offset: '1' }] });
  expect(await kafka.committedOffsets(groupId, topic)).toEqual({ 1: 1 });
});

describe('the cluster', () => {
  let cluster;
  beforeAll(async () => {
    cluster = await startKafkaCluster();
  });
  afterAll(() => cluster?.remove());

  async function countBrokers(url, { ssl, sasl }) {
    const admin = kafkaClient(url, { ssl, sasl, retry: { retries: 0 } }).admin();
    afterTest(() => admin.disconnect());
    await admin.connect();
    return (await admin.describeCluster()).brokers.length;
  }

  test.each(['scram-sha-256', 'scram-sha-512'])('checks the password with %s', async (mechanism) => {
    const ssl = { ca: readFileSync(cluster.caFile, 'utf8') };
    const logIn = (password) =>
      countBrokers(cluster.saslUrl, { ssl, sasl: { mechanism, username: cluster.username, password } });
    expect(await logIn(cluster.password)).toBe(2);
    await expect(logIn('wrong')).rejects.toThrow(/authentication failed/i);
  });

  test('demands a client certificate', async () => {
    const [ca, cert, key] = [cluster.caFile, cluster.clientCertFile, cluster.clientKeyFile].map((file) =>
      readFileSync(file, 'utf8'),
    );
    expect(await countBrokers(cluster.mutualTlsUrl, { ssl: { ca, cert, key } })).toBe(2);
    await expect(countBrokers(cluster.mutualTlsUrl, { ssl: { ca } })).rejects.toThrow(/connection/i);
  });

  test.each([1, 2])('moves the leader of a partition with %i replicas, and its records', async (replicas) => {
    const kafka = await connectKafka(cluster.url);
    afterTest(() => kafka.close());
    const topic = uniqueName();
    await kafka.createTopics([topic], { partitions: 1, replicas });
    await kafka.produce(topic, [{ value: 'kept' }]);
    for (const node of [2, 1]) {
      await cluster.moveLeader(topic, 0, node);
      await until(`node ${node} to be listed as the leader`, async () => {
        const { topics } = await kafka.admin.fetchTopicMetadata({ topics: [topic] });
        return topics[0].partitions[0].leader === node && topics[0].partitions[0].replicas.length === replicas;
      });
    }
    expect(await kafka.readTopic(topic)).toMatchObject([{ value: 'kept' }]);
  });
});
