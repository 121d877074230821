/** Reads a published topic into a temporary table, with one row for each key: what its consumers hold. */
import type { Context, Sql } from '../../index.ts';
import { ACCESS, COMPANIES, USERS } from '../topics.ts';
import { hold, readEvent, type Held, type Told } from './held.ts';
import { pagesOf } from './pages.ts';

export const HELD = {
  [USERS]: 'pg_temp.held_users',
  [COMPANIES]: 'pg_temp.held_companies',
  [ACCESS]: 'pg_temp.held_access',
} as const;
export type PublishedTopic = keyof typeof HELD;

const COLUMNS = `id uuid, version float8, standing text, snapshot text, status text, since float8, pin_blocked float8,
  reason text, event_id text`;

type Headers = readonly (readonly [string, Buffer | string | null])[];

/** Fills the table `HELD[topic]`, which lasts as long as the transaction. Resolves to the highest version in it. */
export async function readPublished(sql: Sql, context: Context, topic: PublishedTopic, from?: Date): Promise<bigint> {
  return (await followPublished(sql, context, topic, from))();
}

/** Makes that table. Each call of the result adds what was published since the last, and gives the highest version. */
export async function followPublished(sql: Sql, context: Context, topic: PublishedTopic, from?: Date) {
  const table = HELD[topic];
  const offsets = new Map<number, number>();
  await sql.query(`CREATE TEMP TABLE ${table} (${COLUMNS}, PRIMARY KEY (id)) ON COMMIT DROP`);
  return async (): Promise<bigint> => {
    // Opened before the topic is read, so that no event slips from the one to the other unseen.
    const unsent = await pagesOf<{ headers: Headers; payload: string | null; created_at: Date }>(
      sql,
      'SELECT headers::json, payload, created_at FROM pin_stream.outbox WHERE topic = $1 AND NOT dead_letter ORDER BY id',
      [context.config.topicName(topic)],
    );
    for await (const records of recordsOf(context, topic, { from, offsets })) {
      const events = records.flatMap(({ headers, value, timestamp }) => parse(headers, value, timestamp) ?? []);
      await keep(sql, topic, events);
      const { partition, offset } = records.at(-1)!;
      offsets.set(partition, offset + 1);
    }
    for await (const rows of unsent) {
      const events = rows.flatMap(({ headers, payload, created_at }) => parse(headers, payload, +created_at) ?? []);
      await keep(sql, topic, events);
    }
    await sql.query(`ANALYZE ${table}`);
    const [found] = await sql.query<{ version: bigint | null }>(`SELECT max(version)::bigint AS version FROM ${table}`);
    return found?.version ?? 0n;
  };
}

export async function heldOf(sql: Sql, topic: PublishedTopic, ids: readonly string[]): Promise<Map<string, Held>> {
  // The table has no statistics while it fills: OFFSET 0 keeps it one index lookup per key.
  const rows = await sql.query<Held>(
    `SELECT held.* FROM unnest($1::uuid[]) AS wanted, LATERAL (SELECT * FROM ${HELD[topic]} WHERE id = wanted OFFSET 0) AS held`,
    [ids],
  );
  return new Map(rows.map((held) => [held.id, held]));
}

async function keep(sql: Sql, topic: PublishedTopic, events: readonly Told[]): Promise<void> {
  const held = await heldOf(sql, topic, [...new Set(events.map(({ id }) => id))]);
  for (const told of events) held.set(told.id, hold(held.get(told.id), told));
  await sql.query(
    `INSERT INTO ${HELD[topic]} SELECT * FROM json_to_recordset($1) AS given (${COLUMNS}) ON CONFLICT (id)
     DO UPDATE SET (id, version, standing, snapshot, status, since, pin_blocked, reason, event_id) = ROW(excluded.*)`,
    [JSON.stringify([...held.values()])],
  );
}

async function* recordsOf(
  { readTopic, config }: Context,
  topic: PublishedTopic,
  range: Parameters<Context['readTopic']>[1],
) {
  try {
    yield* readTopic(topic, range);
  } catch (cause) {
    const need = 'After a restore it is compared with the database, so the Kafka login needs Read on it';
    throw new Error(`Cannot read the published topic ${config.topicName(topic)}. ${need}`, { cause });
  }
}

function parse(headers: Headers, value: Buffer | string | null, timestamp: number): Told | undefined {
  const header = (wanted: string) => headers.findLast(([name]) => name.toLowerCase() === wanted)?.[1]?.toString() ?? '';
  const createdAt = Date.parse(header('createdat'));
  const eventId = /^[!-~]{1,100}$/.exec(header('messageid'))?.[0] ?? null;
  return readEvent(header('eventtype'), fieldsOf(value), createdAt > 0 ? createdAt : timestamp, eventId);
}

/** Other programs may write the names in camelCase. */
function fieldsOf(value: Buffer | string | null): unknown {
  try {
    const fields = Object.entries(JSON.parse(String(value).trimStart()) as object);
    return Object.fromEntries(fields.map(([name, field]) => [name.charAt(0).toUpperCase() + name.slice(1), field]));
  } catch {
    return undefined;
  }
}
