/**
 * A batch's events for one topic are stored together, as the lines of a bundle. A row each would be a third of
 * Postgres's work, and the dead rows would slow the relay until the next vacuum.
 */
import type { Sql } from '../core/database.ts';
import type { OutboundRecord } from '../core/record.ts';
import { RowSet } from './row-set.ts';
import { fromBase64, packHeaders, toBase64, unpackHeaders } from './stored-record.ts';

/** An event for the outbox. `headers` and `payload` are JSON, with no tab or line break. */
export interface OutboxRow {
  readonly dead_letter: boolean;
  readonly topic: string;
  readonly key: string | null;
  readonly headers: string;
  readonly payload: string;
}

/** An event as the relay sends it. */
export interface UnsentRecord extends OutboundRecord {
  readonly bundle: string;
  readonly line: string;
  readonly deadLetter: boolean;
}

interface Bundle {
  readonly dead_letter: boolean;
  readonly topic: string;
  events: number;
  lines: string;
}

const bundles = new RowSet({ dead_letter: 'boolean', topic: 'text', events: 'integer', lines: 'text' });
/** A bundle is closed once it has this many characters, and so are a statement and a page of the relay. */
const BUNDLE_LENGTH = 100_000;
const STATEMENT_LENGTH = 4_000_000;
const PAGE_LENGTH = 2_000_000;
const PAGE_BUNDLES = 2000;

/** Call it after locking the rows that the events are about: ids are drawn now, and they give a key its order. */
export async function appendToOutbox(sql: Sql, rows: readonly OutboxRow[]): Promise<void> {
  const insert = `INSERT INTO pin_stream.outbox_bundles (${bundles.names}) SELECT * FROM ${bundles.given}`;
  const open = new Map<string, Bundle>();
  let [filled, length]: [Bundle[], number] = [[], 0];
  for (const { dead_letter, topic, key, headers, payload } of rows) {
    const line = `${JSON.stringify(key?.toWellFormed() ?? null)}\t${headers}\t${payload}`;
    const bundle = open.get(topic);
    if (bundle && !dead_letter && !bundle.dead_letter && bundle.lines.length < BUNDLE_LENGTH) {
      bundle.lines += `\n${line}`;
      bundle.events++;
    } else {
      const next = { dead_letter, topic, events: 1, lines: line };
      open.set(topic, next);
      filled.push(next);
    }
    if ((length += line.length) < STATEMENT_LENGTH) continue;
    await bundles.run(sql, insert, filled);
    [filled, length] = [[], 0];
    open.clear();
  }
  await bundles.run(sql, insert, filled);
}

/** A dead letter may hold any bytes, so its key, value and header values are base64. */
export function deadLetterRow(topic: string, { key, value, headers }: OutboundRecord): OutboxRow {
  const payload = JSON.stringify(toBase64(value));
  return { dead_letter: true, topic, key: toBase64(key), headers: packHeaders(headers), payload };
}

/** A topic's oldest events. There is no cursor, which would pass over a bundle that commits late. */
export async function readOutbox(sql: Sql, topic: string): Promise<UnsentRecord[]> {
  const page = await sql.query<{ id: string; dead_letter: boolean; lines: string }>(
    `SELECT id::text, dead_letter, lines FROM (
       SELECT *, sum(octet_length(lines)) OVER (ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS before
       FROM pin_stream.outbox_bundles WHERE topic = $1 ORDER BY id LIMIT ${PAGE_BUNDLES}
     ) AS page WHERE coalesce(before, 0) < ${PAGE_LENGTH} ORDER BY page.id`,
    [topic],
  );
  return page.flatMap(({ id, dead_letter, lines }) => lines.split('\n').map((line) => toUnsent(id, dead_letter, line)));
}

function toUnsent(bundle: string, deadLetter: boolean, line: string): UnsentRecord {
  const [keyJson = '', headers = '', payload = ''] = line.split('\t');
  const key = JSON.parse(keyJson) as string | null;
  if (!deadLetter)
    return { bundle, line, deadLetter, key, value: payload, headers: JSON.parse(headers) as [string, string][] };
  const value = fromBase64(JSON.parse(payload) as string | null);
  return { bundle, line, deadLetter, key: fromBase64(key), value, headers: unpackHeaders(headers) };
}

/**
 * Removes the `sent` events of a page, of which `unsent` are left. The commit does not wait for the disk: if a crash
 * undoes it, they are sent again.
 */
export async function deleteFromOutbox(
  sql: Sql,
  topic: string,
  sent: readonly UnsentRecord[],
  unsent: readonly UnsentRecord[] = [],
): Promise<void> {
  const touched = new Set(sent.map(({ bundle }) => bundle));
  for (const [id, left] of Map.groupBy(unsent, ({ bundle }) => bundle)) {
    if (!touched.delete(id)) continue;
    await sql.query('UPDATE pin_stream.outbox_bundles SET events = $3, lines = $4 WHERE topic = $1 AND id = $2', [
      topic,
      id,
      left.length,
      left.map(({ line }) => line).join('\n'),
    ]);
  }
  await sql.query(
    `WITH gone AS (DELETE FROM pin_stream.outbox_bundles WHERE topic = $1 AND id = ANY($2::bigint[]))
     SELECT set_config('synchronous_commit', 'off', true)`,
    [topic, [...touched]],
  );
}

/** The topics that have unsent events, found by one index probe each. */
export async function outboxTopics(sql: Sql): Promise<string[]> {
  const rows = await sql.query<{ topic: string }>(
    `WITH RECURSIVE topics AS (
       SELECT min(topic) AS topic FROM pin_stream.outbox_bundles
       UNION ALL
       SELECT (SELECT min(topic) FROM pin_stream.outbox_bundles WHERE topic > topics.topic) FROM topics WHERE topic IS NOT NULL
     )
     SELECT topic FROM topics WHERE topic IS NOT NULL`,
  );
  return rows.map(({ topic }) => topic);
}

/** Those of `topics` that have more than `limit` unsent events. */
export async function overfullTopics(sql: Sql, topics: readonly string[], limit: number): Promise<string[]> {
  const rows = await sql.query<{ name: string }>(
    `SELECT name FROM unnest($1::text[]) AS name WHERE $2::bigint < (
       SELECT sum(events) FROM (SELECT events FROM pin_stream.outbox_bundles WHERE topic = name ORDER BY id LIMIT $2::bigint + 1) AS oldest
     )`,
    [topics, limit],
  );
  return rows.map(({ name }) => name);
}
