import { classifyFailure } from '../../core/failure.ts';
import { Database } from '../../core/postgres/database.ts';
import type { State } from '../../state/state.ts';
import type { MemoryUse } from '../../state/tables/row-memory.ts';
import { createDatabase } from '../support/database.ts';

const PATIENT = { connectTimeout: 60_000, statementTimeout: 60_000, idleTransactionTimeout: 60_000 };

export const connect = (url: string, poolSize = 2) =>
  new Database(url, { ...PATIENT, poolSize, preparedStatements: true });

/** An empty database whose sessions begin with these settings. Its own `rows` must not count on the usual ones. */
export async function databaseWith(settings: Record<string, string>) {
  const db = await createDatabase();
  const client = await db.pool.connect();
  for (const [name, value] of Object.entries(settings))
    await client.query(`ALTER DATABASE ${db.name} SET ${name} = '${value}'`);
  client.release(true);
  return db;
}

export const ODD_SETTINGS = {
  DateStyle: 'SQL, DMY',
  TimeZone: 'Asia/Kolkata',
  IntervalStyle: 'iso_8601',
  bytea_output: 'escape',
  extra_float_digits: '-15',
  client_encoding: 'LATIN1',
  standard_conforming_strings: 'off',
  array_nulls: 'off',
};

/** One batch, as the engine runs it: a string is an event with that key. Resolves to what each event saw. */
export function runBatch(
  database: Database,
  state: State<any, any, any>,
  given: readonly (string | object)[],
  rule: (view: any, event: any) => unknown = () => undefined,
  memory?: MemoryUse,
): Promise<any[]> {
  const events = given.map((event) => (typeof event === 'string' ? { key: event } : event));
  return database.transaction(async (sql) => {
    const loaded = await state.load(events, { sql, redis: undefined, memory });
    const seen = events.map((event) => {
      const view = loaded.read(event);
      const change = rule(view, event);
      if (change !== undefined) loaded.keep(change, event);
      return view;
    });
    await loaded.save();
    return seen;
  });
}

/** Halves a batch that fails, as the engine does. Resolves to what each event saw, or that it was refused. */
export async function settle(database, state, events, rule, size = events.length): Promise<unknown[]> {
  const part = (some, most?) => settle(database, state, some, rule, most);
  if (events.length > size) return [...(await part(events.slice(0, size))), ...(await part(events.slice(size), size))];
  return runBatch(database, state, events, rule).catch((error) => {
    if (classifyFailure(error) === 'outage') throw error;
    if (classifyFailure(error) === 'race') return part(events);
    return events.length === 1 ? ['refused'] : part(events, Math.ceil(events.length / 2));
  });
}
