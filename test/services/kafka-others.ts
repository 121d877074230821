// Brokers other than the current Apache Kafka: the oldest that the worker supports, and another implementation.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { until } from '../support/until.ts';
import { Daemon } from './daemon.ts';
import { brokerSettings } from './kafka-broker.ts';
import { processService } from './native.ts';
import { freePort } from './ports.ts';
import { java, kafkaClasspath, kcat } from './programs.ts';
import { scratchDirectory } from './scratch.ts';

/** Kafka 2.4.1, and the ZooKeeper that it needs. */
export async function startOldestKafka(extraSettings: Record<string, number>) {
  const [port, keeperPort, program] = [await freePort(), await freePort(), await java()];
  const jvm = ['-cp', await kafkaClasspath('2.4.1', 'pom-oldest.xml'), '-Djava.io.tmpdir=.', '-Xmx512m'];
  jvm.push('-XX:+UseSerialGC', '-XX:-UsePerfData', '-XX:TieredStopAtLevel=1');
  // This ZooKeeper's SASL client cannot resolve an address on Java 14 or later.
  jvm.push('-Dzookeeper.sasl.client=false', '-Dzookeeper.admin.enableServer=false');
  function prepare(directory: string, main: string, settings: object) {
    const lines = Object.entries(settings).map(([name, value]) => `${name}=${value}\n`);
    writeFileSync(join(directory, 'server.properties'), lines.join(''));
    return {
      program,
      args: [...jvm, main, 'server.properties'],
      stopSignal: 'SIGTERM',
      discardSignal: 'SIGKILL',
    } as const;
  }

  const keeper = new Daemon(scratchDirectory('zookeeper'));
  const keeperSettings = { dataDir: 'data', clientPort: keeperPort, clientPortAddress: '127.0.0.1' };
  await keeper.launch(prepare(keeper.directory, 'org.apache.zookeeper.server.ZooKeeperServerMain', keeperSettings));
  const directory = scratchDirectory('kafka');
  const broker = processService('kafka', directory, port, async () =>
    prepare(directory, 'kafka.Kafka', {
      ...brokerSettings,
      listeners: `PLAINTEXT://127.0.0.1:${port}`,
      'log.dirs': 'data',
      'zookeeper.connect': `127.0.0.1:${keeperPort}`,
      'zookeeper.connection.timeout.ms': 60_000,
      'zookeeper.session.timeout.ms': 30_000,
      ...extraSettings,
    }),
  );
  await broker.start();
  return { url: broker.url, remove: () => Promise.all([broker.remove(), keeper.remove()]) };
}

/** librdkafka's own broker, as three nodes inside `kcat`. It makes a topic when it is first named, and has no admin calls. */
export async function startLibrdkafkaCluster() {
  const { program, env } = await kcat();
  // The address is required and ignored. The process lives until its input closes, at the latest when this one ends.
  const args = ['-P', '-t', 'unused', '-b', '127.0.0.1:1', '-X', 'test.mock.num.brokers=3'];
  const child = spawn(program, args, { env, stdio: ['pipe', 'ignore', 'pipe'] });
  const ended = once(child, 'exit');
  let said = '';
  child.stderr.on('data', (text) => (said += text));
  const url = await until('kcat to name its brokers', () => /replaced with (\S+)\s/.exec(said)?.[1]);
  return { url, remove: () => (child.kill('SIGKILL'), ended) };
}
