import type { Sql } from '../core/database.ts';
import type { OutboundRecord } from '../core/record.ts';
import { RowSet, type RowOf } from './row-set.ts';
import { fromBase64, packHeaders, toBase64, unpackHeaders } from './stored-record.ts';

const COLUMNS = { dead_letter: 'boolean', topic: 'text', key: 'text?', headers: 'text', payload: 'text?' } as const;
export type OutboxRow = RowOf<typeof COLUMNS>;

/** A row as the relay sends it. */
export interface UnsentRecord extends OutboundRecord {
  readonly id: string;
  readonly deadLetter: boolean;
}

const rowSet = new RowSet(COLUMNS);
const PAGE_ROWS = 5000;
const PAGE_BYTES = 4 * 1024 * 1024;

/** Call it after locking the rows that the events are about: ids are drawn now, and they give a key its order. */
export async function appendToOutbox(sql: Sql, rows: readonly OutboxRow[]): Promise<void> {
  await rowSet.run(sql, `INSERT INTO pin_stream.outbox (${rowSet.names}) SELECT * FROM ${rowSet.given}`, rows);
}

export function deadLetterRow(topic: string, { key, value, headers }: OutboundRecord): OutboxRow {
  return { dead_letter: true, topic, key: toBase64(key), headers: packHeaders(headers), payload: toBase64(value) };
}

/** A topic's oldest rows. There is no cursor, which would pass over a row that commits late. */
export async function readOutbox(sql: Sql, topic: string): Promise<UnsentRecord[]> {
  const rows = await sql.query<Omit<OutboxRow, 'topic'> & { id: string }>(
    `SELECT id::text, dead_letter, key, headers, payload FROM (
       SELECT *, sum(octet_length(headers) + coalesce(octet_length(payload), 0))
         OVER (ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS bytes_before
       FROM pin_stream.outbox WHERE topic = $1 ORDER BY id LIMIT ${PAGE_ROWS}
     ) AS page WHERE coalesce(bytes_before, 0) < ${PAGE_BYTES} ORDER BY page.id`,
    [topic],
  );
  return rows.map(({ id, dead_letter: deadLetter, key, headers, payload }) =>
    deadLetter
      ? { id, deadLetter, key: fromBase64(key), value: fromBase64(payload), headers: unpackHeaders(headers) }
      : { id, deadLetter, key, value: payload, headers: JSON.parse(headers) as [string, string][] },
  );
}

/** The commit does not wait for the disk: if a crash undoes it, the rows are sent again. */
export async function deleteFromOutbox(sql: Sql, topic: string, sent: readonly UnsentRecord[]): Promise<void> {
  await sql.query(
    `WITH gone AS (DELETE FROM pin_stream.outbox WHERE topic = $1 AND id = ANY($2::bigint[]))
     SELECT set_config('synchronous_commit', 'off', true)`,
    [topic, `{${sent.map(({ id }) => id).join()}}`],
  );
}

/** The topics that have unsent rows, found by one index probe each. */
export async function outboxTopics(sql: Sql): Promise<string[]> {
  const rows = await sql.query<{ topic: string }>(
    `WITH RECURSIVE topics AS (
       SELECT min(topic) AS topic FROM pin_stream.outbox
       UNION ALL
       SELECT (SELECT min(topic) FROM pin_stream.outbox WHERE topic > topics.topic) FROM topics WHERE topic IS NOT NULL
     )
     SELECT topic FROM topics WHERE topic IS NOT NULL`,
  );
  return rows.map(({ topic }) => topic);
}

/** Those of `topics` that have more than `limit` unsent rows. Rows are counted only where their ids span that many. */
export async function overfullTopics(sql: Sql, topics: readonly string[], limit: number): Promise<string[]> {
  const rows = await sql.query<{ name: string }>(
    `SELECT name FROM unnest($1::text[]) AS name
     WHERE CASE WHEN (SELECT max(id) - min(id) FROM pin_stream.outbox WHERE topic = name) >= $2
       THEN EXISTS (SELECT FROM pin_stream.outbox WHERE topic = name OFFSET $2) END`,
    [topics, limit],
  );
  return rows.map(({ name }) => name);
}
