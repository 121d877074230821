import type pg from 'pg';
import type { SqlSession } from './sql-session.ts';

/** A topology that builds its SQL anew each time must not fill the server's memory. */
const MOST_STATEMENTS = 200;
/** A plan that was made for an empty table can be very slow for a full one. */
const PLAN_LIFETIME_MS = 2000;

/** Has the server keep statements parsed and planned, which is most of its work on a small batch. */
export class PreparedStatements {
  readonly #names = new Map<string, string>();
  readonly #connections = new WeakMap<pg.PoolClient, { direct: boolean; plannedAt: number }>();

  /** Lets `session` name its statements, unless a pooler may hand each transaction to another server process. */
  async enable(client: pg.PoolClient, session: SqlSession): Promise<void> {
    const connection = this.#connections.get(client) ?? { direct: await isDirect(client, session), plannedAt: 0 };
    this.#connections.set(client, connection);
    if (!connection.direct) return;
    session.nameOf = (text) => this.#nameOf(text);
    if (performance.now() - connection.plannedAt < PLAN_LIFETIME_MS) return;
    connection.plannedAt = performance.now();
    // If it fails, so does the statement behind it.
    void session.query('DISCARD PLANS');
  }

  #nameOf(text: string): string | undefined {
    if (!this.#names.has(text) && this.#names.size < MOST_STATEMENTS) this.#names.set(text, `s${this.#names.size}`);
    return this.#names.get(text);
  }
}

/** A pooler greets its client with a process id of its own making. */
async function isDirect(client: pg.PoolClient & { processID?: number }, session: SqlSession): Promise<boolean> {
  const [backend] = await session.query<{ pid: number }>('SELECT pg_backend_pid() AS pid');
  return backend?.pid === client.processID;
}
