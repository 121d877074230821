import { randomUUID } from 'node:crypto';
import { createLogger } from '../../core/logger.ts';
import { connectRedis } from '../../core/redis.ts';
import { evictionProblems, EvictionWatch, mayHaveLost } from '../../runtime/positions/evictions.ts';
import { moveTo } from '../../state/positions/position-store.ts';
import { redisPositions, redisPositionsKey } from '../../state/positions/redis-positions.ts';
import { startOwnRedis } from '../services/own-redis.ts';
import { afterTest } from '../support/after-test.ts';
import { until } from '../support/until.ts';

let server, redis;
beforeAll(async () => {
  server = await startOwnRedis();
  redis = await connectRedis(server.url, 10_000);
});
afterAll(async () => {
  redis.disconnect();
  await server.remove();
});

const setPolicy = (policy) => redis.config('SET', 'maxmemory-policy', policy);

/** Redis counts an eviction, the hash of the positions stays, and the policy is then `policy`. */
async function evictOne(policy) {
  await redis.set('expiring', '', 'EX', 1000);
  await redis.config('SET', 'maxmemory-policy', 'volatile-lru', 'maxmemory', 1);
  await until('the eviction', async () => (await redis.exists('expiring')) === 0);
  await redis.config('SET', 'maxmemory', 0, 'maxmemory-policy', policy);
}

/** A topology that has stored a position. Each look is that of a new worker. */
async function started({ neverExpires = true, name = 'Redis', looksFirst = true, client = redis } = {}) {
  const group = randomUUID();
  const pipelines = [{ declaration: { state: { needsRedis: true, neverExpires } } }];
  const topology: any = { name: 'cache', group, pipelines };
  const store: any = { ...redisPositions(redis, group, undefined as any), name };
  async function look() {
    const watch = new EvictionWatch(client, topology, store, createLogger('info', { write() {} }));
    await watch.look();
    return watch.problem ?? watch.failure ?? ((await store.read()).positions.size > 0 ? 'ok' : 'refills');
  }
  if (looksFirst) await look();
  await store.move([moveTo({ topic: 't', partition: 0 }, undefined, { offset: 5 })]);
  return { look, topology };
}

test('a policy is a problem while it can take the keys, and they are filled again only if some may have gone', async () => {
  await setPolicy('noeviction');
  const [lasting, expiring] = [await started(), await started({ neverExpires: false })];
  const look = async () => [await lasting.look(), await expiring.look()];
  const risk = (policy) => `Redis can lose what cache writes, since its maxmemory-policy is ${policy}: set noeviction.`;
  await setPolicy('allkeys-lfu');
  expect(await look()).toEqual([risk('allkeys-lfu'), risk('allkeys-lfu')]);
  await setPolicy('noeviction');
  expect(await look()).toEqual(['ok', 'ok']);

  await evictOne('volatile-lru');
  expect(await look()).toEqual(['ok', risk('volatile-lru')]);
  await redis.config('RESETSTAT');
  await setPolicy('noeviction');
  expect(await look()).toEqual(['ok', 'refills']);

  // The policy has changed and changed back between two looks.
  await evictOne('noeviction');
  expect(await lasting.look()).toBe('refills');
});

test('evictions from before the first look count only against a topology that had written by then', async () => {
  await evictOne('noeviction');
  expect([await (await started()).look(), await (await started({ looksFirst: false })).look()]).toEqual([
    'ok',
    'refills',
  ]);
});

test('a topology that cannot fill Redis again has a problem until an operator ends it', async () => {
  await setPolicy('noeviction');
  const { look, topology } = await started({ name: 'Postgres' });
  await evictOne('noeviction');
  const cure = expect.stringContaining(`HDEL ${redisPositionsKey(topology.group)} lost`);
  expect([await look(), await look(), ...(await evictionProblems(redis, [topology]))]).toEqual([cure, cure, cure]);
  await redis.hdel(redisPositionsKey(topology.group), 'lost');
  expect(await look()).toBe('ok');
});

test('a user who may not run INFO cannot be sure', async () => {
  await redis.acl('SETUSER', 'narrow', 'on', '>pw', '~*', '+@all');
  const client = await connectRedis(server.url.replace('//', '//narrow:pw@'), 10_000);
  afterTest(() => client.disconnect());
  await redis.acl('SETUSER', 'narrow', '-info');
  expect(await (await started({ client })).look()).toContain('let the user in REDIS_URL run INFO');
});

test.each([
  ['a minute passed with no look', true, { evicts: 'others' }, { evicts: 'others', evicted: 1, uptime: 61 }],
  ['a server that could evict was replaced', true, { evicts: 'ours' }, { server: 'b' }],
  ['a server that could not evict was replaced', false, { evicted: 9 }, { server: 'b' }],
  ['the next server has evicted as many', true, { evicted: 9 }, { server: 'b', evicted: 9 }],
])('when %s, keys may be lost: %s', (_, isLost, before, now) => {
  const look: any = { evicts: 'none', evicted: 0, server: 'a', uptime: 0 };
  expect(mayHaveLost({ ...look, ...before }, { ...look, ...now })).toBe(isLost);
});
