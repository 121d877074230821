import { randomBytes } from 'node:crypto';
import pg from 'pg';
import { sharedUrl } from '../services/service.ts';

export type ScratchDatabase = Awaited<ReturnType<typeof createDatabase>>;

/** Runs one statement on a connection of its own, and returns its rows. */
export async function administer(serverUrl: string, statement: string) {
  const client = new pg.Client(serverUrl);
  await client.connect();
  return (await client.query(statement).finally(() => client.end())).rows;
}

/** An empty database on the shared server, or on the one given. Call `drop` when done. */
export async function createDatabase(serverUrl = sharedUrl('postgres')) {
  const name = `test_${randomBytes(6).toString('hex')}`;
  await administer(serverUrl, `CREATE DATABASE ${name} TEMPLATE template0`);
  const url = new URL(name, serverUrl).href;
  // Each gate of a test holds a connection.
  const pool = new pg.Pool({ connectionString: url, max: 20, allowExitOnIdle: true });
  // Tests stop servers and cut connections on purpose; a query that is hit still rejects.
  pool.on('error', () => {}).on('connect', (client) => client.on('error', () => {}));

  return {
    name,
    url,
    pool,
    rows: async (sql: string, values?: unknown[]) => (await pool.query(sql, values)).rows,
    /** `from` is a table, with any conditions after it. */
    count: async (from: string): Promise<number> =>
      (await pool.query(`SELECT count(*)::int FROM ${from}`)).rows[0].count,
    async drop() {
      // The pool ends only after its last query, which a forced drop interrupts.
      void pool.end().catch(() => {});
      await administer(serverUrl, `DROP DATABASE IF EXISTS ${name} WITH (FORCE)`);
    },
  };
}
