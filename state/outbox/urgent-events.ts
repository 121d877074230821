/** An urgent event leaves before its turn, and takes the earlier events of its key along, so that the key keeps its order. */
import type { Sql } from '../../core/postgres/database.ts';
import type { UnsentRecord } from './outbox-bundles.ts';
import {
  BUNDLE,
  idOf,
  OF_TOPIC,
  PAGE_BUNDLES,
  PAGE_LENGTH,
  toPage,
  WITH_IDS,
  type OutboxPage,
  type StoredBundle,
} from './outbox.ts';

/** Finding a key's events means reading all that lies before them, which a short wait is not worth. */
const BUNDLES_WORTH_PASSING = 200;

const LINES = 'string_to_table(lines, chr(10)) WITH ORDINALITY AS event (line, position)';

/** Whether an urgent event has a long way to go. */
export async function hasUrgentEvents(sql: Sql, topic: string): Promise<boolean> {
  const [found] = await sql.query<{ distance: number | null }>(
    `SELECT (
       SELECT max(id) FROM pin_stream.outbox_bundles WHERE topic = $1 AND id >= head AND urgent_keys IS NOT NULL
     )::float8 - head AS distance FROM pin_stream.outbox_heads() WHERE topic = $1`,
    [topic],
  );
  return (found?.distance ?? 0) > BUNDLES_WORTH_PASSING;
}

/** The oldest events of the urgent keys. They are parts of bundles, so only `deleteUrgentEvents` may remove them. */
export async function readUrgentEvents(sql: Sql, topic: string): Promise<OutboxPage> {
  // An object is searched quickly whatever the planner believes of the table.
  const bundles = await sql.query<StoredBundle>(
    `WITH urgent AS (
       SELECT id, urgent_keys FROM pin_stream.outbox_bundles WHERE ${OF_TOPIC} AND urgent_keys IS NOT NULL
       ORDER BY id LIMIT ${PAGE_BUNDLES}
     )
     SELECT bundle, dead_letter, with_positions, lines FROM (
       SELECT id, ${BUNDLE} AS bundle, dead_letter, with_positions, own.lines,
         sum(octet_length(own.lines)) OVER (ORDER BY id) - octet_length(own.lines) AS before
       FROM pin_stream.outbox_bundles, LATERAL (
         SELECT string_agg(line, chr(10) ORDER BY position) AS lines FROM ${LINES}
         WHERE (SELECT jsonb_object_agg(key, true) FROM urgent, string_to_table(urgent.urgent_keys, chr(10)) AS key)
           ? split_part(line, chr(9), 1)
       ) AS own
       WHERE ${OF_TOPIC} AND NOT dead_letter AND id <= (SELECT max(id) FROM urgent) AND own.lines IS NOT NULL
     ) AS page WHERE before < ${PAGE_LENGTH} ORDER BY page.id`,
    [topic],
  );
  return toPage(bundles);
}

/**
 * Takes the events out of their bundles. Sent again in their turn, they would be a compacted topic's last word. A key
 * stays urgent while its bundle has an event of it.
 */
export async function deleteUrgentEvents(sql: Sql, topic: string, sent: readonly UnsentRecord[]): Promise<void> {
  const byBundle = Map.groupBy(sent, ({ bundle }) => bundle);
  const ids = [...byBundle.keys()].map(idOf);
  const gone = [...byBundle.values()].map((records) => records.map(({ line }) => line).join('\n'));
  await sql.query(
    `UPDATE pin_stream.outbox_bundles SET (events, lines, urgent_keys) = (
       SELECT count(*), coalesce(string_agg(line, chr(10) ORDER BY position), ''),
         string_agg(DISTINCT key, chr(10)) FILTER (WHERE key IN (SELECT string_to_table(urgent_keys, chr(10))))
       FROM ${LINES}, split_part(line, chr(9), 1) AS key
       WHERE line NOT IN (SELECT string_to_table(sent.gone, chr(10)))
     )
     FROM unnest($2::bigint[], $3::text[], $4::text[]) AS sent (id, bundle, gone)
     WHERE ${WITH_IDS} AND outbox_bundles.id = sent.id AND ${BUNDLE} = sent.bundle`,
    [topic, ids, [...byBundle.keys()], gone],
  );
  await sql.query(`DELETE FROM pin_stream.outbox_bundles WHERE ${WITH_IDS} AND events = 0`, [topic, ids]);
}
