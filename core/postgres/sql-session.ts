import type pg from 'pg';
import { isPostgresError, SilenceError } from '../failure.ts';
import { toParameter } from './stored-values.ts';

/**
 * Runs one SQL statement and resolves to its rows. Postgres's `bigint` is read as a JavaScript `bigint`.
 * Within a transaction, statements run in the order of the calls. Those made without waiting share a round trip, and
 * fail with the first that does.
 */
export interface Sql {
  query<Row = never>(text: string, values?: readonly unknown[]): Promise<Row[]>;
}

/** One borrower's use of a pooled connection, which must be in pg's pipeline mode. */
export class SqlSession implements Sql {
  readonly #client: pg.PoolClient;
  readonly #patience: number;
  /** The newest statement, until it has its answer. */
  #newest: Promise<unknown> | undefined;
  #closed = false;
  /** The name under which the server is to keep a statement, if any. */
  nameOf: (text: string) => string | undefined = () => undefined;

  /** Each statement has `patience` milliseconds once the one before it has ended; 0 means no limit. */
  constructor(client: pg.PoolClient, patience: number) {
    this.#client = client;
    this.#patience = patience;
  }

  query<Row = never>(text: string, values?: readonly unknown[]): Promise<Row[]> {
    if (this.#closed) return Promise.reject(new Error('A statement came after the end of its transaction'));
    const { stream } = this.#client.connection;
    stream.cork();
    process.nextTick(() => stream.uncork());
    const name = values?.length ? this.nameOf(text) : undefined;
    const answer = this.#client.query({ name, text, values: values?.map(toParameter) });
    answer.catch(() => {});

    const rows = this.#newest ? this.#newest.then(() => this.#await<Row>(answer)) : this.#await<Row>(answer);
    const forget = () => {
      if (this.#newest === rows) this.#newest = undefined;
    };
    this.#newest = rows;
    rows.then(forget, forget);
    return rows;
  }

  /** Refuses all further statements: a late one would run outside its transaction, or in the next borrower's. */
  close(): void {
    this.#closed = true;
  }

  /** A socket's errors do not say whose socket it is. */
  #named(cause: Error): Error {
    const isLost = this.#client.connection.stream.destroyed && !isPostgresError(cause);
    return isLost ? new Error('The connection to Postgres was lost', { cause }) : cause;
  }

  #await<Row>(answer: Promise<pg.QueryResult>): Promise<Row[]> {
    return new Promise((resolve, reject) => {
      const timer = this.#patience > 0 ? setTimeout(() => reject(new SilenceError()), this.#patience) : undefined;
      const fail = (error: Error) => reject(this.#named(error));
      answer.then((result) => resolve(rowsOf(result)), fail).finally(() => clearTimeout(timer));
    });
  }
}

/** Waits for statements that were sent together. Unlike an `await` in their sender, it keeps none of its data alive. */
export async function allOf(sent: readonly unknown[]): Promise<void> {
  await Promise.all(sent);
}

/** How many rows the INSERT, UPDATE or DELETE has changed that resolved to `rows`. Unknown for an `Sql` of the user's own. */
export function rowCountOf(rows: readonly unknown[]): number | undefined {
  return (rows as { rowCount?: number }).rowCount;
}

/** Several statements in one text have no rows. */
function rowsOf<Row>({ rows = [], rowCount, command }: Partial<pg.QueryResult>): Row[] {
  return (command === 'SELECT' ? rows : Object.defineProperty(rows, 'rowCount', { value: rowCount })) as Row[];
}
