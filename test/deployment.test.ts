/** What can be held without a container runtime. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { builtInTopologies } from '../identity/topologies.ts';
import { resolveConfig } from '../topology/config/config.ts';
import { checkout } from './services/host.ts';

const read = (name) => readFileSync(join(checkout, name), 'utf8');
const { services } = parse(read('compose.yaml'));

test('compose publishes ports on loopback only', () => {
  for (const name of Object.keys(services))
    expect(services[name].ports).toEqual([expect.stringMatching(/^127\.0\.0\.1:/)]);
});

test('the worker is given the address that Kafka advertises to containers, and time to stop', () => {
  const { environment, stop_grace_period } = services.worker;
  expect(services.kafka.environment.KAFKA_ADVERTISED_LISTENERS).toContain(`INTERNAL://${environment.KAFKA_BROKERS}`);
  const { shutdownTimeout } = resolveConfig({}, builtInTopologies).settings;
  expect(parseInt(stop_grace_period) * 1000).toBeGreaterThan(shutdownTimeout);
});

test("the image's build is given every source that the compiler reads", () => {
  const wanted = JSON.parse(read('tsconfig.json')).include.map((path) => `!${path}`);
  expect(read('.dockerignore').split('\n')).toEqual(expect.arrayContaining(wanted));
});
