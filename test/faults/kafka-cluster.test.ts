import { readFileSync } from 'node:fs';
import { rootCertificates } from 'node:tls';
import { pause } from '../../core/backoff.ts';
import { describeError } from '../../core/describe-error.ts';
import { USERS } from '../../identity/topics.ts';
import { Cluster } from '../../kafka/client/cluster.ts';
import { kafkaConnection } from '../../kafka/client/connection.ts';
import { METADATA } from '../../kafka/client/requests.ts';
import { openReading } from '../kafka/open-reading.ts';
import { startKafkaCluster } from '../services/kafka-cluster.ts';
import { afterTest } from '../support/after-test.ts';
import { connectKafka } from '../support/kafka.ts';
import { closeGate } from '../support/locks.ts';
import { secretFile } from '../support/secret-file.ts';
import { startTokenServer, tokenFor } from '../support/token-server.ts';
import { eventually, until } from '../support/until.ts';
import { createScene, linesOf, runningScene } from '../support/scene.ts';

let cluster;
beforeAll(async () => void (cluster = await startKafkaCluster()));
afterAll(() => cluster.remove());

const login = (password) => ({
  KAFKA_BROKERS: cluster.saslUrl,
  KAFKA_TLS_CA_FILE: cluster.caFile,
  KAFKA_SASL_MECHANISM: 'SCRAM-SHA-512',
  KAFKA_SASL_USERNAME: cluster.username,
  KAFKA_SASL_PASSWORD: password,
  LOG_LEVEL: 'trace',
});

test('G4, G10: over TLS with SCRAM, a worker with a wrong password says so, stays up and gives up the relay; no password is logged', async () => {
  const scene = await createScene({ brokers: cluster.url });
  await scene.send(2);
  const refused = scene.startWorker([], { env: login('not-the-secret') });
  const { err } = await refused.waitForLog('Kafka cannot be used');
  expect(err).toMatch(/authentication failed.*KAFKA_SASL_PASSWORD/);

  await until('it to own the relay', () => scene.db.count("pin_stream.relay_lease WHERE expires_at > 'epoch'"));

  const accepted = scene.startWorker([], { env: login(cluster.password) });
  await scene.expectAppliedOnce();
  expect(refused.isRunning()).toBe(true);
  for (const worker of [refused, accepted]) {
    const { code, stdout, stderr } = await worker.stop();
    expect(code).toBe(0);
    expect(stdout + stderr).not.toContain('not-the-secret');
    expect(stdout + stderr).not.toContain(cluster.password);
  }
});

describe('logins', () => {
  const overSasl = () => ({ KAFKA_BROKERS: cluster.saslUrl, KAFKA_TLS_CA_FILE: cluster.caFile });

  /** A function that asks one broker a question, over one connection for as long as that lasts. */
  function clientOf(env) {
    const client = new Cluster(kafkaConnection(env.KAFKA_BROKERS, env));
    afterTest(() => client.close());
    return () => client.call({ broker: client.settings.brokers[0] }, METADATA, [], false);
  }

  test('a worker logs in with OAuth client credentials, and works on through several tokens', async () => {
    const [scene, server] = [await createScene({ brokers: cluster.url }), await startTokenServer(6)];
    const secret = secretFile(server.secret);
    const env = { ...overSasl(), ...server.env, KAFKA_OAUTH_CLIENT_SECRET_FILE: secret.path, LOG_LEVEL: 'trace' };
    const worker = await scene.join([], { env });
    secret.write((server.secret = 'the-next-secret'));
    const before = server.granted.length;
    await until('three more tokens', async () => (await scene.send(), server.granted.length >= before + 3), {
      interval: 500,
    });
    await scene.expectAppliedOnce();
    expect(linesOf(worker, 'Kafka cannot be used')).toEqual([]);
    const { code, stdout, stderr } = await worker.stop();
    expect(code).toBe(0);
    for (const text of [server.secret, ...server.granted]) expect(stdout + stderr).not.toContain(text);
  });

  test("a token's file is read for each login; an expired token is named, and one that lasts for years works", async () => {
    const file = secretFile(tokenFor(-60));
    const ask = clientOf({ ...overSasl(), KAFKA_SASL_MECHANISM: 'OAUTHBEARER', KAFKA_OAUTH_TOKEN_FILE: file.path });
    await expect(ask()).rejects.toThrow(/authentication failed.*token's expiry/);
    file.remove();
    await expect(ask()).rejects.toThrow('cannot log in: The file in KAFKA_OAUTH_TOKEN_FILE cannot be read');
    file.write(tokenFor(10 * 365 * 86_400));
    await ask();
    file.remove();
    for (let count = 0; count < 20; count++) await ask();
  });

  test('a session that the broker limits is renewed without a failed request, with the password of that moment', async () => {
    const file = secretFile(cluster.password);
    const env = { ...overSasl(), KAFKA_SASL_MECHANISM: 'PLAIN', KAFKA_SASL_USERNAME: cluster.username };
    const ask = clientOf({ ...env, KAFKA_SASL_PASSWORD_FILE: file.path });
    await ask();
    // The broker closes the connection at the first request after 3 s, unless it has logged in again.
    for (const end = performance.now() + 3500; performance.now() < end; await pause(100)) await ask();
    file.write('wrong');
    await eventually(() => expect(ask()).rejects.toThrow(/authentication failed.*KAFKA_SASL_PASSWORD/));
    file.write(cluster.password);
    expect((await ask()).brokers).toHaveLength(2);
  });

  test('certificates are read for each connection', async () => {
    const ca = secretFile(rootCertificates[0]);
    const own = { KAFKA_TLS_CERT_FILE: cluster.clientCertFile, KAFKA_TLS_KEY_FILE: cluster.clientKeyFile };
    const ask = clientOf({ KAFKA_BROKERS: cluster.mutualTlsUrl, KAFKA_TLS_CA_FILE: ca.path, ...own });
    const failure = () => ask().then(() => 'none', describeError);
    expect(await failure()).toMatch(/verify|self-signed/);
    ca.write('half written');
    expect(await failure()).toContain('is not a PEM certificate');
    ca.write(readFileSync(cluster.caFile));
    expect(await failure()).toBe('none');
  });
});

test('G1, G10: the leaders of input and output move between two brokers while events flow', async () => {
  const { scene, worker } = await runningScene({ brokers: cluster.url, partitions: 1, replicas: 2 });
  for (const node of [1, 2, 1]) {
    const moves = [scene.input, scene.topic(USERS)].map((topic) => cluster.moveLeader(topic, 0, node));
    await Promise.all([...moves, scene.send(2)]);
    await scene.send();
    await scene.settled();
  }
  await scene.expectAppliedOnce();
  expect(worker.isRunning()).toBe(true);
});

/** A topic of one partition that node 2 leads and node 1 copies, with a client that asks only node 1 about it. */
async function topicLedByNode2(config) {
  const kafka = await connectKafka(cluster.brokers[0].url);
  afterTest(() => kafka.close({ keepTopics: true }));
  const topic = await kafka.newTopic({ partitions: 1, replicas: 2, config });
  await cluster.moveLeader(topic, 0, 2);
  const state = async () => (await kafka.admin.fetchTopicMetadata({ topics: [topic] })).topics[0].partitions[0];
  const send = async (values) => {
    const fresh = await connectKafka(cluster.brokers[0].url);
    await fresh
      .produce(
        topic,
        [...values].map((value) => ({ value })),
      )
      .finally(() => fresh.close());
  };
  return { topic, state, send };
}

test('G14: after an unclean election, reading goes on where the logs part; a cut-off leader stalls nothing', async () => {
  const { topic, state, send } = await topicLedByNode2({ 'unclean.leader.election.enable': 'true' });
  await send('ab');
  const start = { topic, partition: 0, offset: 0 };
  const running = openReading(cluster.brokers[1].url, start);

  afterTest(() => [cluster.replicationLink, cluster.controlLink].forEach((link) => link.thaw()));
  cluster.replicationLink.freeze();
  await send('cd');
  await until('node 1 to fall behind', async () => (await state()).isr.length === 1);
  await running.reads('abcd');
  const stored = running.position();

  // Node 2 stays up, takes itself for the leader, and answers polls with no records and no error.
  cluster.controlLink.freeze();
  await until('node 1 to lead', async () => (await state()).leader === 1);
  await send('xyz');
  await running.reads('abcdxyz');
  const restarted = openReading(cluster.brokers[1].url, { ...start, ...stored });
  await restarted.reads('xyz');
  for (const { jumps, position } of [running, restarted]) {
    expect(jumps).toMatchObject([{ cause: 'diverged', from: { offset: 4 }, to: { offset: 2 } }]);
    expect(position().leaderEpoch).toBeGreaterThan(stored.leaderEpoch);
  }

  // The deposed leader is the only broker that this one is told of. It must not pass for a log that lacks the offset.
  const ahead = openReading(cluster.brokers[1].url, { ...start, ...running.position() });
  await send('!');
  await ahead.reads('!');
  expect(ahead.jumps).toEqual([]);

  for (const link of [cluster.replicationLink, cluster.controlLink]) link.thaw();
  await until('node 2 to catch up', async () => (await state()).isr.length === 2);
});

test('G1, G4, G10: the broker that leads input and output crashes, and the other takes over', async () => {
  const { scene, worker } = await runningScene({ brokers: cluster.url, partitions: 1, replicas: 2 });
  await Promise.all([scene.input, scene.topic(USERS)].map((topic) => cluster.moveLeader(topic, 0, 2)));
  const gate = await closeGate(scene.db, 'before the commit');
  await scene.send(2);
  await gate.reached();
  await cluster.brokers[1].kill();
  await gate.open();
  await scene.settled();
  await scene.send();
  await scene.expectAppliedOnce();
  expect(worker.isRunning()).toBe(true);
});
