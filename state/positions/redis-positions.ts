import type { Redis } from 'ioredis';
import { partitionKey } from '../../core/position.ts';
import { covers, type Gap, type GapStore } from './gaps.ts';
import { PositionMovedError, type Move, type PositionStore, type StoredPosition } from './position-store.ts';

/** Takes three arguments for each move: the partition, the revision and offset that it must have, and its new value. */
const MOVE = `
for i = 1, #ARGV, 3 do
  local stored = redis.call('HGET', KEYS[1], ARGV[i])
  if (stored and string.match(stored, '^%S+') or '') ~= ARGV[i + 1] then return 0 end
end
for i = 1, #ARGV, 3 do redis.call('HSET', KEYS[1], ARGV[i], ARGV[i + 2]) end
return 1`;

export const redisPositionsKey = (group: string) => `pin-stream-positions:${group}`;

/** For a topology whose only sink is Redis. A flush takes the positions along with the state, which is how it is noticed. */
export function redisPositions(redis: Redis, group: string, gaps: GapStore): PositionStore {
  const key = redisPositionsKey(group);
  const stamp = (position: StoredPosition | undefined) => (position ? `${position.revision}:${position.offset}` : '');

  async function move(moves: readonly Move[]): Promise<void> {
    const values = moves.flatMap(({ from, to }) => [
      partitionKey(to),
      stamp(from),
      `${stamp(to)} ${JSON.stringify(to)}`,
    ]);
    if ((await redis.eval(MOVE, 1, key, ...values)) !== 1) throw new PositionMovedError();
  }

  return {
    name: 'Redis',
    gaps: throughRedis(redis, `pin-stream-gaps:${group}`, gaps),
    async read() {
      // The hash also has what is known of evictions, in fields that name no partition.
      const positions = Object.entries(await redis.hgetall(key))
        .filter(([field]) => field.includes('/'))
        .map(([partition, text]) => [partition, JSON.parse(text.slice(text.indexOf(' '))) as StoredPosition] as const);
      // An empty Redis is always the same one, to be refilled from the start.
      const store = { storeId: 'redis', storeCreatedAt: new Date(0) };
      return { ...store, positions: new Map(positions), checkpoints: [], recovery: undefined };
    },
    move,
    beginRecovery: move,
  };
}

/**
 * Such a topology must not wait for Postgres. So a gap is safe in a Redis set first, each read moves those on in the
 * background, and what Postgres holds is known as of the read before.
 */
function throughRedis(redis: Redis, key: string, postgres: GapStore): GapStore {
  let stored: Gap[] = [];
  let moving: Promise<void> | undefined;
  async function moveOn(texts: readonly string[]): Promise<void> {
    for (const text of texts) await postgres.save(JSON.parse(text) as Gap);
    stored = await postgres.read();
    if (texts.length > 0) await redis.srem(key, ...texts);
  }
  return {
    async read() {
      const texts = await redis.smembers(key);
      moving ??= moveOn(texts)
        .catch(() => {})
        .finally(() => (moving = undefined));
      const noted = texts.map((text) => JSON.parse(text) as Gap);
      return [...stored, ...noted.filter((gap) => !stored.some((known) => covers(known, gap)))];
    },
    async save(gap) {
      await redis.sadd(key, JSON.stringify(gap));
    },
    async forget(gap) {
      stored = stored.filter((known) => known !== gap);
      await postgres.forget(gap);
    },
  };
}
