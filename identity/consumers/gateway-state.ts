import type { State } from '../../index.ts';
import type { UserEvent } from './contract.ts';

export interface GatewayUser {
  readonly status: string;
  readonly version: bigint;
}

/** Keeps each script short: Redis serves nobody else while one runs. */
const WRITES_PER_SCRIPT = 500;

/**
 * Takes two keys (the user and their introspection) and two arguments (status and version) for each write. The guard is
 * repeated here, since a worker that has lost its partition may still write. Lua's numbers are doubles, so versions are
 * compared as strings of digits.
 */
const GUARDED_WRITE = `
for i = 1, #KEYS, 2 do
  local status, version = ARGV[i], ARGV[i + 1]
  local stored = redis.call('HGET', KEYS[i], 'version')
  if not stored or #version > #stored or (#version == #stored and version > stored) then
    if status == 'Blocked' or status == 'Archived' then redis.call('DEL', KEYS[i + 1]) end
    redis.call('HSET', KEYS[i], 'status', status, 'version', version)
  end
end`;

export const userKey = (userId: string) => `gateway:user:${userId}`;
export const introspectionKey = (userId: string) => `gateway:introspection:${userId}`;

export const gatewayState: State<GatewayUser | undefined, GatewayUser, UserEvent> = {
  needsRedis: true,
  redisOnly: true,
  neverExpires: true,
  async load(events, { redis }) {
    if (!redis) throw new Error('gateway-users writes to Redis: set REDIS_URL');
    const userIds = [...new Set(events.map(({ payload }) => payload.UserId))];
    const stored = new Map(
      await Promise.all(userIds.map(async (id) => [id, await redis.hmget(userKey(id), 'status', 'version')] as const)),
    );
    const latest = new Map<string, GatewayUser>();
    // Every change, not only a user's last: a block that this batch also lifts must still end the live token.
    const writes: (GatewayUser & { userId: string })[] = [];

    return {
      read({ payload: { UserId } }) {
        const [status, version] = stored.get(UserId) ?? [];
        return latest.get(UserId) ?? (status && version ? { status, version: BigInt(version) } : undefined);
      },
      keep(user, { payload: { UserId } }) {
        latest.set(UserId, user);
        writes.push({ ...user, userId: UserId });
      },
      async save() {
        for (let start = 0; start < writes.length; start += WRITES_PER_SCRIPT) {
          const part = writes.slice(start, start + WRITES_PER_SCRIPT);
          const keys = part.flatMap(({ userId }) => [userKey(userId), introspectionKey(userId)]);
          const values = part.flatMap(({ status, version }) => [status, String(version)]);
          await redis.eval(GUARDED_WRITE, keys.length, ...keys, ...values);
        }
      },
    };
  },
};
