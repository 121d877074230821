import { until } from '../support/until.ts';
import { createCertificates } from './certificates.ts';
import { kafkaClient } from './kafka-client.ts';
import { nativeService } from './native.ts';
import { freePort } from './ports.ts';
import { startProxy } from './proxy.ts';
import { scratchDirectory } from './scratch.ts';

const username = 'worker';
const password = 'worker-secret';
const scramMechanisms = ['SCRAM-SHA-256', 'SCRAM-SHA-512'];
const loginModules = 'org.apache.kafka.common.security';

/**
 * Two native brokers, nodes 1 and 2; node 1 is also the only controller. Each has a plain listener, one with TLS and
 * SASL (SCRAM, PLAIN, or unsigned OAuth tokens; a PLAIN session lasts 3 s), and one with TLS that demands a client certificate. Node 2 reaches the controller
 * through the proxy `controlLink`, and node 1 copies from node 2 through `replicationLink`.
 */
export async function startKafkaCluster() {
  const { serverKeystore, ...certificates } = await createCertificates();
  const controllerPort = await freePort();
  const controlLink = await startProxy(`tcp://127.0.0.1:${controllerPort}`);
  const common = {
    'inter.broker.listener.name': 'REPLICATION',
    'replica.lag.time.max.ms': 4000,
    'offsets.topic.replication.factor': 2,
    'auto.leader.rebalance.enable': false,
    'ssl.keystore.type': 'PEM',
    'ssl.keystore.location': serverKeystore,
    'ssl.truststore.type': 'PEM',
    'ssl.truststore.location': certificates.caFile,
    'listener.name.ssl.ssl.client.auth': 'required',
    'listener.name.sasl_ssl.sasl.enabled.mechanisms': [...scramMechanisms, 'PLAIN', 'OAUTHBEARER'].join(),
    'listener.name.sasl_ssl.oauthbearer.sasl.jaas.config': `${loginModules}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";`,
    'listener.name.sasl_ssl.plain.connections.max.reauth.ms': 3000,
    'listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config': `${loginModules}.scram.ScramLoginModule required;`,
    'listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config': `${loginModules}.scram.ScramLoginModule required;`,
    'listener.name.sasl_ssl.plain.sasl.jaas.config': `${loginModules}.plain.PlainLoginModule required user_${username}="${password}";`,
  };
  const users = scramMechanisms.flatMap((name) => ['--add-scram', `${name}=[name=${username},password=${password}]`]);

  async function planNode(nodeId: number) {
    const port = await freePort();
    const sasl = `127.0.0.1:${await freePort()}`;
    const mutualTls = `127.0.0.1:${await freePort()}`;
    const replication = `REPLICATION://127.0.0.1:${await freePort()}`;
    const replicationLink = await startProxy(replication);
    const forClients = [`SASL_SSL://${sasl}`, `SSL://${mutualTls}`];
    const advertised = [
      `PLAINTEXT://127.0.0.1:${port}`,
      ...forClients,
      `REPLICATION://127.0.0.1:${replicationLink.port}`,
    ];
    const service = nativeService('kafka', scratchDirectory('kafka'), {
      port,
      controllerPort: nodeId === 1 ? controllerPort : controlLink.port,
      nodeId,
      extraListeners: [...forClients, replication],
      settings: { ...common, 'advertised.listeners': advertised.join() },
      formatArgs: nodeId === 1 ? users : [],
    });
    return { service, sasl, mutualTls, replicationLink };
  }

  const nodes = [await planNode(1), await planNode(2)] as const;
  const brokers = [nodes[0].service, nodes[1].service] as const;
  const url = brokers.map((broker) => broker.url).join();
  await Promise.all(brokers.map((broker) => broker.start())).catch(async (error: unknown) => {
    await remove();
    throw error;
  });

  async function remove(): Promise<void> {
    await Promise.all([controlLink, ...nodes.map((node) => node.replicationLink)].map((link) => link.close()));
    await Promise.all(brokers.map((broker) => broker.remove()));
  }

  /** Makes a node the leader of a partition, and keeps the partition's number of replicas. */
  async function moveLeader(topic: string, partition: number, nodeId: 1 | 2): Promise<void> {
    const admin = kafkaClient(url).admin();
    const current = async () => {
      const { topics } = await admin.fetchTopicMetadata({ topics: [topic] });
      return topics[0]!.partitions.find(({ partitionId }) => partitionId === partition)!;
    };
    async function reassign(replicas: number[]) {
      await admin.alterPartitionReassignments({ topics: [{ topic, partitionAssignment: [{ partition, replicas }] }] });
      await until(`node ${nodeId} to lead ${topic}/${partition}`, async () => {
        const { leader, isr } = await current();
        return leader === nodeId && isr.length === replicas.length;
      });
    }
    try {
      await admin.connect();
      const replicated = (await current()).replicas.length > 1;
      // Kafka elects a new leader only when the old one is no longer a replica.
      await reassign([nodeId]);
      if (replicated) await reassign([nodeId, 3 - nodeId]);
    } finally {
      await admin.disconnect();
    }
  }

  return {
    /** The plain listeners, as a value for `KAFKA_BROKERS`. */
    url,
    saslUrl: nodes.map((node) => node.sasl).join(),
    mutualTlsUrl: nodes.map((node) => node.mutualTls).join(),
    username,
    password,
    ...certificates,
    brokers,
    moveLeader,
    controlLink,
    replicationLink: nodes[1].replicationLink,
    remove,
  };
}
