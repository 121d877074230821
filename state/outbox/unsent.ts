/** The outbox as an application sees it through its `Context`. */
import type { Sql } from '../../core/postgres/database.ts';
import { ALL_BUNDLES } from '../backlog.ts';

const PAGE_SIZE = 2000;

export interface UnsentEvent {
  readonly headers: readonly (readonly [name: string, value: string | null])[];
  readonly value: string | null;
  /** When it was stored, in epoch milliseconds. */
  readonly timestamp: number;
}

export interface OutboxBacklog {
  readonly unsent: number;
  /** Whether some worker is sending the outbox. */
  readonly relayed: boolean;
}

/** Within a transaction, read one to its end before the next. */
export async function readUnsent(sql: Sql, topic: string): Promise<AsyncIterable<UnsentEvent[]>> {
  await sql.query(
    `DECLARE unsent NO SCROLL CURSOR FOR
     SELECT headers::json, payload AS value, (extract(epoch FROM created_at) * 1000)::float8 AS timestamp
     FROM pin_stream.outbox WHERE topic = $1 AND NOT dead_letter ORDER BY id`,
    [topic],
  );
  return (async function* () {
    for (let page; (page = await sql.query<UnsentEvent>(`FETCH ${PAGE_SIZE} FROM unsent`)).length > 0;) yield page;
    await sql.query('CLOSE unsent');
  })();
}

export async function outboxBacklog(sql: Sql, topics: readonly string[]): Promise<OutboxBacklog> {
  const [backlog] = await sql.query<OutboxBacklog>(
    `SELECT coalesce(sum(events), 0)::float8 AS unsent,
       EXISTS (SELECT FROM pin_stream.relay_lease WHERE expires_at > now()) AS relayed
     FROM ${ALL_BUNDLES} WHERE topic = ANY($1::text[])`,
    [topics],
  );
  return backlog!;
}
