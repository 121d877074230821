import { join } from 'node:path';
import { HttpError, startWorker, type Route } from '../../index.ts';
import parcels from '../cli/commands/parcels.fixture.ts';
import { sharedUrl } from '../services/service.ts';
import { checkout } from '../services/host.ts';
import { runCli } from '../support/cli.ts';
import { createDatabase } from '../support/database.ts';
import { connectKafka, uniqueName } from '../support/kafka.ts';
import { eventually } from '../support/until.ts';

const [topic, dlq, group] = ['parcels', 'dlq', 'group'].map((name) => uniqueName(name));
const config = {
  kafka: { createTopics: true, partitions: 1 },
  topics: { 'post.parcels': { name: topic }, 'post.parcels-dlq': { name: dlq } },
  topologies: { parcels: { group } },
};
let db, kafka, env;

beforeAll(async () => {
  [db, kafka] = await Promise.all([createDatabase(), connectKafka()]);
  env = { DATABASE_URL: db.url, KAFKA_BROKERS: sharedUrl('kafka'), HTTP_PORT: '0', LOG_LEVEL: 'silent' };
});
afterAll(() => Promise.all([kafka.close(), db.drop()]));

const send = (id, depot) =>
  kafka.produce(topic, [
    { key: id, headers: { MessageId: uniqueName(), EventType: 'ParcelSent' }, value: { id, depot } },
  ]);

test("it migrates, handles records, serves the topology's routes, and commits before it has stopped", async () => {
  const openDepot: Route = {
    method: 'PUT',
    path: '/api/admin/v1/depots/:name',
    async handle({ database, resubmitLetters, readTopic }, { params }) {
      if (params.name === 'moon') throw new HttpError(422, 'TOO_FAR', 'No van goes there.');
      await database.query('INSERT INTO depots VALUES ($1)', [params.name]);
      const letters = await resubmitLetters({ topology: 'parcels' });
      const records = (await Array.fromAsync(readTopic('post.parcels'))).flat();
      return { outcomes: letters.map(({ outcome }) => outcome), records: BigInt(records.length) };
    },
  };
  const topologies = [{ ...parcels, routes: [openDepot] }];
  const worker = await startWorker({ topologies, config, env: { ...env, ADMIN_TOKEN: 'right' } });
  const put = async (name, token = 'right') => {
    const url = `http://127.0.0.1:${worker.port}/api/admin/v1/depots/${name}`;
    const response = await fetch(url, { method: 'PUT', headers: { authorization: `Bearer ${token}` } });
    return [response.status, await response.json()];
  };
  try {
    expect(await db.rows('SELECT FROM parcels')).toEqual([]);
    await send('P-1', 'north');
    await eventually(async () =>
      expect(await db.rows('SELECT key FROM pin_stream.dead_letters')).toEqual([{ key: 'P-1' }]),
    );
    expect(await put('north', 'wrong')).toMatchObject([401, { code: 'UNAUTHORIZED' }]);
    expect(await put('moon')).toEqual([422, { code: 'TOO_FAR', message: 'No van goes there.' }]);
    expect(await put('north')).toEqual([200, { outcomes: ['sent'], records: 1 }]);
  } finally {
    await Promise.all([worker.stop(), worker.stop()]);
  }
  expect(await kafka.committedOffsets(group, topic)).toEqual({ 0: 1 });
  await expect(put('south')).rejects.toThrow('fetch failed');
});

test('it heeds only the env that it is given, takes no signal, and leaves nothing that keeps a process alive', async () => {
  await send('P-2', 'north');
  const names =
    'DATABASE_URL KAFKA_BROKERS KAFKA_TLS KAFKA_SASL_MECHANISM REDIS_URL HTTP_PORT LOG_LEVEL OTEL_TRACES_EXPORTER';
  const given = { config, env: { ...env, REDIS_URL: sharedUrl('redis'), LOG_LEVEL: 'info' } };
  const { code, stdout, stderr } = await runCli([JSON.stringify(given)], {
    script: join(checkout, 'test/server/start-worker.fixture.ts'),
    env: Object.fromEntries(names.split(' ').map((name) => [name, 'not valid!'])),
  });
  expect({ code, stdout }).toEqual({ code: 0, stdout: '{"signals":[0,0,0]}\n' });
  expect(stderr).toMatch(/"outcome":"sent","messageId":"[^"]+","key":"P-2"/);
});

test.each([
  [{ env: {} }, 'KAFKA_BROKERS'],
  [{ config: { batchSize: 5 } }, 'batchSize: unknown key'],
  [{ env: { LOG_LEVEL: 'loud' } }, 'LOG_LEVEL must be one of'],
])('%j is refused with its cause', async (options, cause) => {
  await expect(startWorker({ topologies: [parcels], config, env, ...options })).rejects.toThrow(cause);
});

test('while its database is missing it starts all the same, says that it is not ready, and can be stopped', async () => {
  const worker = await startWorker({
    topologies: [parcels],
    config: { ...config, postgres: { connectTimeout: '1s' } },
    env: { ...env, DATABASE_URL: `${db.url}_missing` },
  });
  const readiness = await (await fetch(`http://127.0.0.1:${worker.port}/readyz`)).json().finally(worker.stop);
  expect(readiness).toMatchObject({ ready: false, phase: 'migrating' });
});
