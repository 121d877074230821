import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect as connectTcp } from 'node:net';
import { pipeline } from 'node:stream';
import { createServer } from 'node:tls';
import { jest } from '@jest/globals';
import { Redis } from 'ioredis';
import { connectRedis } from '../../core/redis.ts';
import { createCertificates } from '../services/certificates.ts';
import { checkout, run } from '../services/host.ts';
import { startOwnRedis } from '../services/own-redis.ts';
import { freePort } from '../services/ports.ts';
import { sharedUrl } from '../services/service.ts';
import { afterTest } from '../support/after-test.ts';
import { runCli } from '../support/cli.ts';
import { createScene, linesOf } from '../support/scene.ts';
import { eventually } from '../support/until.ts';

const REFUSED = 'the login was refused: check the user and the password';
const DUMP = 'test/fixtures/dumps/kcat.jsonl';

async function connect(url) {
  const redis = await connectRedis(url, 10_000);
  afterTest(() => redis.disconnect());
  return redis;
}

test.each([
  ['redis://:se/cret@127.0.0.1:6379', 'REDIS_URL cannot be read: percent-encode'],
  ['redis://me:12/cret@127.0.0.1:6379', 'REDIS_URL cannot be read: percent-encode'],
  ['redis://:se#cret@127.0.0.1:6379', 'REDIS_URL cannot be read: percent-encode'],
  ['redis://:se%cret@127.0.0.1:6379', 'REDIS_URL cannot be read: percent-encode'],
  ['redis+sentinel://:secret@127.0.0.1:26379/main', 'Sentinel or Cluster, which are not supported'],
  ['redis://:secret@127.0.0.1:7000,127.0.0.1:7001', 'Sentinel or Cluster, which are not supported'],
  [':secret@127.0.0.1:6379', 'REDIS_URL must look like redis://'],
])('%s is refused with its cure, and without its password', async (url, cure) => {
  await expect(connect(url)).rejects.toThrow(cure);
  await expect(connect(url)).rejects.not.toThrow('cret');
});

test.each([
  ['REDIS_URL', ['run']],
  ['--redis', ['replay', DUMP, '--database', sharedUrl('postgres'), '--redis', 'redis://:ab/cd@127.0.0.1:6379']],
])('a password with a slash gets one line that names %s', async (source, args) => {
  expect(await runCli(args, { env: { REDIS_URL: 'redis://:ab/cd@127.0.0.1:6379' } })).toMatchObject({
    code: 2,
    stderr: `pin-stream: ${source} cannot be read: percent-encode any # / ? @ or % in its password.\n`,
  });
});

test.each([
  ['Redis Sentinel is not supported', async () => ['--sentinel']],
  ['Redis Cluster is not supported', async () => ['--cluster-enabled', 'yes', '--cluster-port', `${await freePort()}`]],
  ['it is a replica', async () => ['--replicaof', '127.0.0.1', `${await freePort()}`]],
])('a server behind a plain URL is recognised: %s', async (problem, flags) => {
  const server = await startOwnRedis(...(await flags()));
  afterTest(() => server.remove());
  expect(await (await connect(server.url)).problem()).toContain(problem);
});

test('rediss:// names its host to an endpoint that serves many, and an address names none', async () => {
  const { caFile, serverCertFile, serverKeyFile } = await createCertificates();
  const names: unknown[] = [];
  const endpoint = createServer({ cert: readFileSync(serverCertFile), key: readFileSync(serverKeyFile) }, (client) => {
    names.push(client.servername);
    const redis = connectTcp(Number(new URL(sharedUrl('redis')).port), '127.0.0.1');
    pipeline(client, redis, client, () => {});
  });
  await once(endpoint.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => endpoint.close());
  // Only a new process takes another authority.
  const script = `const { connectRedis } = await import('./core/redis.ts');
    for (const host of ['localhost', '127.0.0.1']) {
      const redis = await connectRedis('rediss://' + host + ':${endpoint.address().port}', 30_000);
      console.log(await redis.ping().finally(() => redis.disconnect()));
    }`;
  const env = { ...process.env, NODE_EXTRA_CA_CERTS: caFile };
  expect(await run(process.execPath, ['-e', script], { cwd: checkout, env })).toBe('PONG\nPONG\n');
  expect(names).toEqual(['localhost', false]);
});

describe('with a password', () => {
  let server, admin;
  const as = (login) => server.url.replace('//', `//${login}@`);
  beforeAll(async () => {
    server = await startOwnRedis('--maxmemory-policy', 'allkeys-lru');
    admin = new Redis(server.url);
    await admin.config('SET', 'requirepass', 'ab/cd');
  });
  afterAll(async () => {
    admin.disconnect();
    await server.remove();
  });

  test('a wrong or missing one fails commands as a refused login, and an encoded one works', async () => {
    for (const url of [as(':wrong'), as('nobody:wrong'), server.url])
      await expect((await connect(url)).get('key')).rejects.toThrow(`Redis: ${REFUSED}`);
    expect(await (await connect(as(':ab%2Fcd'))).get('key')).toBeNull();
  });

  test('a user who may not ask for INFO has no problem', async () => {
    await admin.acl('SETUSER', 'narrow', 'on', '>pw', '~*', '+@all', '-info');
    // ioredis remarks on it.
    const warn = jest.spyOn(console, 'warn').mockImplementation(() => {});
    afterTest(() => warn.mockRestore());
    const redis = await connect(as('narrow:pw'));
    expect(await redis.problem()).toBeUndefined();
  });

  test('the log and /readyz tell of a refused login, and of evictions until the sink is filled again', async () => {
    const topologies = { 'chessboard-scopes': { enabled: false }, 'gateway-users': { enabled: true } };
    const scene = await createScene({ redis: as('gateway:late'), config: { topologies } });
    const worker = await scene.join();
    const { port } = await worker.waitForLog('http listening');
    const readiness = async () => (await fetch(`http://127.0.0.1:${port}/readyz`)).json();
    await scene.send();
    await worker.waitForLog(({ msg, err }) => msg === 'cannot check the positions' && err === `Redis: ${REFUSED}`);
    expect(await readiness()).toMatchObject({ ready: false, redis: REFUSED });
    expect(linesOf(worker, `Redis cannot be used: ${REFUSED}`)).toHaveLength(1);

    const expectRedis = (ready, text) =>
      eventually(async () => {
        expect(await readiness()).toMatchObject({ ready, redis: expect.stringMatching(text) });
        const metrics = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
        expect(metrics).toContain(`pin_stream_evictable{topology="gateway-users"} ${ready ? 0 : 1}`);
      });
    const expectUsers = () =>
      eventually(async () => expect(await admin.keys('gateway:user:*')).toHaveLength(scene.users.length));
    await admin.acl('SETUSER', 'gateway', 'on', '>late', '~*', '+@all', '-config');
    await expectRedis(false, /gateway-users.*allkeys-lru.*set noeviction/);
    await expectUsers();
    expect((await scene.cli(['status'])).stdout).toContain('Redis can lose what gateway-users writes');

    await admin.config('SET', 'maxmemory', 1);
    await eventually(async () => expect(await admin.keys('gateway:user:*')).toEqual([]));
    await admin.config('SET', 'maxmemory', 0, 'maxmemory-policy', 'volatile-lru');
    await expectRedis(true, 'ok');
    await expectUsers();
  });
});
