import { USERS } from '../../identity/topics.ts';
import { startKafkaCluster } from '../services/kafka-cluster.ts';
import { closeGate } from '../support/locks.ts';
import { until } from '../support/until.ts';
import { createScene, runningScene } from '../support/scene.ts';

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

  await until('it to own the relay', () => scene.db.count('pin_stream.relay_lease'));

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
