import pg from 'pg';
import { DatabaseHosts } from './database-hosts.ts';
import { classifyFailure, isLockTimeout } from '../failure.ts';
import { PreparedStatements } from './prepared-statements.ts';
import type { Secret } from '../secret.ts';
import { SqlSession, type Sql } from './sql-session.ts';
import { carriesValues, EXACT_VALUES, types } from './stored-values.ts';

export type { Sql };

/** Times are in milliseconds; 0 means no limit. */
export interface DatabaseLimits {
  readonly poolSize: number;
  readonly connectTimeout: number;
  readonly statementTimeout: number;
  readonly idleTransactionTimeout: number;
  readonly preparedStatements: boolean;
}

/** Names our sessions in `pg_stat_activity`. */
export const APPLICATION_NAME = 'pin-stream';

/** The server gets the first chance to time a statement out, because it can say why. */
const CLIENT_TIMEOUT_FACTOR = 1.25;

/**
 * Our statements look rows up by key. Statistics gathered while a table was empty would turn them into scans, so
 * the planner is left with index lookups alone. Look keys up with `= ANY`: a join may still walk the table per key.
 */
const PLAN_BY_KEY = setPlanner('off');

function setPlanner(value: 'off' | 'DEFAULT'): string {
  const settings = ['enable_seqscan', 'enable_hashjoin', 'enable_mergejoin', 'jit'];
  return settings.map((setting) => `SET LOCAL ${setting} TO ${value}`).join('; ');
}

/** Within a `transaction`, runs `work` with the planner as the server has it configured. */
export async function withScans<Result>(sql: Sql, work: () => Promise<Result>): Promise<Result> {
  await sql.query(setPlanner('DEFAULT'));
  const result = await work();
  await sql.query(PLAN_BY_KEY);
  return result;
}

/** A bare COMMIT reports success for a transaction whose error was swallowed. */
const COMMIT = 'SELECT; COMMIT';

/** A pool that depends on no session state, so it works through PgBouncer in transaction mode. */
export class Database implements Sql {
  readonly limits: DatabaseLimits;
  readonly #hosts: DatabaseHosts;
  readonly #prepared: PreparedStatements | undefined;

  constructor(url: Secret, limits: DatabaseLimits) {
    this.limits = limits;
    this.#prepared = limits.preparedStatements ? new PreparedStatements() : undefined;
    this.#hosts = new DatabaseHosts(url, {
      application_name: APPLICATION_NAME,
      max: limits.poolSize,
      connectionTimeoutMillis: limits.connectTimeout,
      idleTimeoutMillis: 0,
      keepAlive: true,
      keepAliveInitialDelayMillis: 10_000,
      pipeline: true,
      types,
    });
  }

  /** One statement, in a transaction of its own. It must not wait for locks: only the client times it out. */
  query<Row = never>(text: string, values?: readonly unknown[]): Promise<Row[]> {
    return this.#withConnection(this.limits.statementTimeout, async (sql) => {
      if (!carriesValues(text, values)) return sql.query<Row>(text, values);
      const sent = [sql.query(`BEGIN; ${EXACT_VALUES}`), sql.query<Row>(text, values), sql.query('COMMIT')] as const;
      return (await Promise.all(sent))[1];
    });
  }

  /** Commits what `work` did, or nothing if it throws. The server ends the transaction if this process freezes. */
  transaction<Result>(work: (sql: Sql) => Promise<Result>): Promise<Result> {
    return this.#transaction(this.limits.statementTimeout, PLAN_BY_KEY, work);
  }

  /**
   * A transaction in one round trip: it ends after the statements that `send` makes before its first `await`. It may
   * commit although `send` throws or this call times out.
   */
  atOnce<Result>(send: (sql: Sql) => Promise<Result>): Promise<Result> {
    const timeout = this.limits.statementTimeout;
    return this.#withConnection(timeout, async (sql) => {
      const sent = Promise.all([this.#begin(sql, timeout, PLAN_BY_KEY), send(sql), sql.query(COMMIT)]);
      sql.close();
      return (await sent)[1];
    });
  }

  /** A transaction for migrations and repairs, whose statements may read whole tables for as long as it takes. */
  longTransaction<Result>(work: (sql: Sql) => Promise<Result>): Promise<Result> {
    return this.#transaction(0, '', work);
  }

  close(): Promise<void> {
    return this.#hosts.close();
  }

  #transaction<Result>(timeout: number, settings: string, work: (sql: Sql) => Promise<Result>): Promise<Result> {
    return this.#withConnection(timeout, async (sql) => {
      const [, result] = await Promise.all([this.#begin(sql, timeout, settings), work(sql)]);
      await sql.query(COMMIT);
      return result;
    });
  }

  #begin(sql: Sql, timeout: number, settings: string): Promise<unknown> {
    return sql.query(`BEGIN ISOLATION LEVEL READ COMMITTED;
      SET LOCAL statement_timeout = ${timeout};
      SET LOCAL idle_in_transaction_session_timeout = ${this.limits.idleTransactionTimeout};
      ${EXACT_VALUES}; ${settings}`);
  }

  async #withConnection<Result>(timeout: number, work: (sql: SqlSession) => Promise<Result>): Promise<Result> {
    const client = await this.#hosts.connect();
    const patience = timeout * CLIENT_TIMEOUT_FACTOR;
    const session = new SqlSession(client, patience);
    try {
      await this.#prepared?.enable(client, session);
      const result = await work(session).finally(() => session.close());
      client.release(this.#prepared?.isSpent(client));
      return result;
    } catch (error) {
      this.#prepared?.suspect(error);
      // After an outage the connection may hang, or lead to a former primary: closing it rolls back as well.
      const isWell = ['race', 'clash', 'data'].includes(classifyFailure(error)) || isLockTimeout(error);
      const reusable = isWell && (await rollBack(client, patience));
      // pg itself would wait for the answers that are still due.
      if (!reusable) client.connection.stream.destroy();
      client.release(!reusable);
      throw error;
    }
  }
}

function rollBack(client: pg.PoolClient, patience: number): Promise<boolean> {
  return new SqlSession(client, patience).query('ROLLBACK').then(
    () => true,
    () => false,
  );
}
