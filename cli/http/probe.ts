import type { Redis } from 'ioredis';
import type { Sql } from '../../core/database.ts';
import { describeError } from '../../core/describe-error.ts';
import { promptly } from '../telemetry/promptly.ts';

/** Resolves, soon, to why a server cannot be used now, if it cannot. */
export type Probe = () => Promise<string | undefined>;

function probe(check: () => Promise<string | undefined>): Probe {
  const ask = promptly(check);
  return () => ask().catch(describeError);
}

export function postgresProbe(sql: Sql): Probe {
  return probe(async () => {
    const refusals = await sql.query("SELECT WHERE current_setting('transaction_read_only')::boolean");
    return refusals.length > 0 ? 'the database is read-only' : undefined;
  });
}

export function redisProbe(redis: Redis): Probe {
  return probe(async () => (redis.status === 'ready' ? redis.ping().then(() => undefined) : 'not connected'));
}
