/**
 * Tells whether Redis can evict, or has evicted, a topology's keys. Redis only counts the keys that it evicts, so each
 * look leaves the policy and that count in the hash of the positions, for the next look of any worker to compare.
 * The topology works on meanwhile, since to stop would lose more.
 */
import { pause } from '../../core/backoff.ts';
import { describeError } from '../../core/describe-error.ts';
import type { Logger } from '../../core/logger.ts';
import type { RedisClient } from '../../core/redis.ts';
import type { PositionStore } from '../../state/positions/position-store.ts';
import { redisPositionsKey } from '../../state/positions/redis-positions.ts';
import type { ActiveTopology } from '../../topology/config/config.ts';
import { writesToRedis } from '../engine.ts';

const LOOK_INTERVAL_MS = 1000;
/** Between two looks that are further apart, the policy may have been any. */
const WATCHED_SECONDS = 60;

/** Replaces the last look, unless another worker has. To drop the positions with it starts a refill, as a flush does. */
const NOTE = `
if (redis.call('HGET', KEYS[1], 'seen') or '') ~= ARGV[1] then return end
if ARGV[3] == 'refill' then redis.call('DEL', KEYS[1]) end
if ARGV[3] == 'lost' then redis.call('HSET', KEYS[1], 'lost', 1) end
redis.call('HSET', KEYS[1], 'seen', ARGV[2])`;

export interface Look {
  /** Whose keys the policy evicts. */
  readonly evicts: 'none' | 'others' | 'ours';
  readonly evicted: number;
  readonly server: string | undefined;
  readonly uptime: number;
}

async function lookAt(redis: RedisClient, { name, pipelines }: ActiveTopology): Promise<Look & { risk?: string }> {
  const facts = await redis.facts();
  const [policy, count] = [facts.get('maxmemory_policy'), facts.get('evicted_keys')];
  const look = {
    evicted: Number(count ?? 0),
    server: facts.get('run_id'),
    uptime: Number(facts.get('uptime_in_seconds')),
  };
  if (policy === 'noeviction' || (!policy && count === '0')) return { ...look, evicts: 'none' };
  const neverExpires = pipelines.every(({ declaration: { state } }) => !state.needsRedis || state.neverExpires);
  if (neverExpires && policy?.startsWith('volatile-')) return { ...look, evicts: 'others' };
  const why = policy
    ? `its maxmemory-policy is ${policy}: set noeviction`
    : count
      ? 'it has evicted keys, and INFO names no policy: set maxmemory-policy noeviction, and restart it'
      : 'INFO does not tell whether it evicts keys: let the user in REDIS_URL run INFO';
  return { ...look, evicts: 'ours', risk: `Redis can lose what ${name} writes, since ${why}.` };
}

export function mayHaveLost(before: Look, now: Look): boolean {
  const evicts = [before.evicts, now.evicts];
  // A restart, a failover and CONFIG RESETSTAT begin a new count, and hide how the former one ended.
  if (before.server !== now.server || now.evicted < before.evicted) return before.evicts === 'ours' || now.evicted > 0;
  const tookOthers =
    evicts.includes('others') && !evicts.includes('ours') && now.uptime - before.uptime <= WATCHED_SECONDS;
  return now.evicted > before.evicted && !tookOthers;
}

function lossText({ name, group }: ActiveTopology): string {
  return (
    `Redis has evicted keys, and some may be those of ${name}. ` +
    `Write again what it lacks, and run \`HDEL ${redisPositionsKey(group)} lost\` in Redis.`
  );
}

/** Why some of these topologies cannot trust their keys now, with the cures. It changes nothing. */
export async function evictionProblems(redis: RedisClient, topologies: readonly ActiveTopology[]): Promise<string[]> {
  const problems = topologies.filter(writesToRedis).map(async (topology) => {
    const { risk } = await lookAt(redis, topology);
    return risk ?? ((await redis.hexists(redisPositionsKey(topology.group), 'lost')) ? lossText(topology) : []);
  });
  return (await Promise.all(problems)).flat();
}

export class EvictionWatch {
  /** Why the topology cannot trust its keys, with the cure. */
  problem: string | undefined;
  /** Why the last look could not tell. */
  failure: string | undefined = 'It is not known yet whether Redis evicts keys.';
  readonly #redis: RedisClient;
  readonly #topology: ActiveTopology;
  readonly #store: PositionStore;
  readonly #logger: Logger;

  constructor(redis: RedisClient, topology: ActiveTopology, store: PositionStore, logger: Logger) {
    [this.#redis, this.#topology, this.#store, this.#logger] = [redis, topology, store, logger];
  }

  async run(signal: AbortSignal): Promise<void> {
    for (; !signal.aborted; await pause(LOOK_INTERVAL_MS, signal)) await this.look();
  }

  /** Never rejects. Call it before the topology's first position is stored, so that older evictions do not count. */
  async look(): Promise<void> {
    this.failure = await this.#compare().then(
      () => undefined,
      (error: unknown) => `It cannot be checked whether Redis evicts keys: ${describeError(error)}`,
    );
  }

  async #compare(): Promise<void> {
    const key = redisPositionsKey(this.#topology.group);
    const [seen, lost] = await this.#redis.hmget(key, 'seen', 'lost');
    const { risk, ...now } = await lookAt(this.#redis, this.#topology);
    const isNewLoss = seen
      ? mayHaveLost(JSON.parse(seen) as Look, now)
      : now.evicted > 0 && (await this.#store.read()).positions.size > 0;
    const isLost = isNewLoss || Boolean(lost);
    // While keys can go, a refill would only push out others.
    const refills = isLost && !risk && this.#store.name === 'Redis';
    const problem = risk ?? (isLost && !refills ? lossText(this.#topology) : undefined);
    if (problem && problem !== this.problem) this.#logger.error(problem);
    this.problem = problem ?? this.problem;
    await this.#redis.eval(NOTE, 1, key, seen ?? '', JSON.stringify(now), refills ? 'refill' : isNewLoss ? 'lost' : '');
    if (refills) this.#logger.error('Redis may have evicted keys of this topology, which will fill it again');
    this.problem = problem;
  }
}
