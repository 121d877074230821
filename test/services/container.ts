import { GenericContainer, getContainerRuntimeClient, Wait } from 'testcontainers';
import { until } from '../support/until.ts';
import { brokerSettings } from './kafka-broker.ts';
import { postgresSettings } from './native.ts';
import { probes } from './probes.ts';
import { type Service, type ServiceName, urlOf } from './service.ts';

/** Keeps one host port across restarts, on loopback only. */
class LoopbackContainer extends GenericContainer {
  publish(containerPort: number, hostPort: number): this {
    this.withExposedPorts({ container: containerPort, host: hostPort });
    this.hostConfig.PortBindings = { [`${containerPort}/tcp`]: [{ HostIp: '127.0.0.1', HostPort: String(hostPort) }] };
    return this;
  }
}

function kafkaEnvironment(port: number): Record<string, string> {
  const settings = {
    ...brokerSettings,
    'node.id': 1,
    'process.roles': 'broker,controller',
    'controller.quorum.voters': '1@localhost:9093',
    listeners: 'HOST://:9092,INTERNAL://:19092,CONTROLLER://:9093',
    'advertised.listeners': `HOST://127.0.0.1:${port},INTERNAL://localhost:19092`,
    'listener.security.protocol.map': 'HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT',
    'inter.broker.listener.name': 'INTERNAL',
  };
  return Object.fromEntries(
    Object.entries(settings).map(([name, value]) => [`KAFKA_${name.toUpperCase().replaceAll('.', '_')}`, `${value}`]),
  );
}

const definitions: Record<ServiceName, (port: number) => GenericContainer> = {
  kafka: (port) =>
    new LoopbackContainer('apache/kafka:4.2.0').publish(9092, port).withEnvironment(kafkaEnvironment(port)),
  postgres: (port) =>
    new LoopbackContainer('postgres:17')
      .publish(5432, port)
      .withEnvironment({ POSTGRES_HOST_AUTH_METHOD: 'trust', POSTGRES_INITDB_ARGS: '--encoding=UTF8 --locale=C.UTF-8' })
      .withCommand(['postgres', ...postgresSettings.flatMap((setting) => ['-c', setting])]),
  redis: (port) => new LoopbackContainer('redis:7').publish(6379, port),
};

/** testcontainers removes the container if this process ends first. */
export async function containerService(name: ServiceName, port: number): Promise<Service> {
  const started = await definitions[name](port)
    .withWaitStrategy(Wait.forListeningPorts())
    .withStartupTimeout(150_000)
    .start();
  const container = (await getContainerRuntimeClient()).container.getById(started.getId());
  const state = async () => (await container.inspect()).State;

  return {
    url: urlOf(name, port),
    port,
    async start() {
      if (!(await state()).Running) await container.start();
      await until(`${name} to serve`, () => probes[name](port).then(() => true), { timeout: 150_000, interval: 250 });
    },
    async stop() {
      if ((await state()).Running) await container.stop({ t: 60 });
    },
    async kill() {
      if ((await state()).Running) await container.kill();
      await container.wait();
    },
    async freeze() {
      if (!(await state()).Paused) await container.pause();
    },
    async thaw() {
      if ((await state()).Paused) await container.unpause();
    },
    async remove() {
      await container.remove({ force: true, v: true });
    },
  };
}
