import type { Sql } from '../../core/postgres/database.ts';
import { unbundle, type Bundle, type UnsentRecord } from './outbox-bundles.ts';
import { forget, recall, remember, STAMP } from './recent-bundles.ts';
import { headOf } from '../heads.ts';
import { inIndexOrder } from '../index-order.ts';
import { textArray } from '../text-array.ts';

const INSERT = `WITH added AS (
    INSERT INTO pin_stream.outbox_bundles (dead_letter, topic, events, lines, urgent_keys, with_positions)
    SELECT *, $6 FROM unnest($1::boolean[], $2::text[], $3::integer[], $4::text[], $5::text[])
    RETURNING id, ${STAMP} AS stamp
  ) SELECT stamp FROM added ORDER BY id`;
/** A statement, and a page of the relay, end with the bundle that passes this length. */
export const PAGE_LENGTH = 2_000_000;
export const PAGE_BUNDLES = 2000;
/** Names a row. Its id alone would not, since a restore hands ids out again while a relay may hold the former row. */
export const BUNDLE = `concat_ws(' ', outbox_bundles.id, extract(epoch FROM created_at))`;
/** The bundles of the topic `$1`. */
export const OF_TOPIC = `topic = $1 AND id >= ${headOf('outbox', 'topic = $1')}`;
/** Those with the ids `$2`. Without the range, a planner that expects few rows would walk the whole topic for them. */
export const WITH_IDS = `topic = $1 AND outbox_bundles.id = ANY($2::bigint[])
  AND outbox_bundles.id BETWEEN (SELECT min(id) FROM unnest($2) AS id) AND (SELECT max(id) FROM unnest($2) AS id)`;
export const idOf = (bundle: string) => bundle.slice(0, bundle.indexOf(' '));

/**
 * Call it after locking the rows that the events are about: ids are drawn now, and they give a key its order.
 * `withPositions`: the same transaction moves a partition's position, so a restore that loses it is noticed.
 */
export async function appendToOutbox(sql: Sql, bundles: readonly Bundle[], withPositions = false): Promise<void> {
  let [start, length] = [0, 0];
  const pages: Promise<unknown>[] = [];
  for (const [index, { lines }] of bundles.entries()) {
    length += lines.length;
    if (length < PAGE_LENGTH && index < bundles.length - 1) continue;
    pages.push(insert(sql, bundles.slice(start, index + 1), withPositions));
    [start, length] = [index + 1, 0];
  }
  await Promise.all(pages);
}

async function insert(sql: Sql, bundles: readonly Bundle[], withPositions: boolean): Promise<void> {
  const added = await sql.query<{ stamp: string }>(INSERT, [
    bundles.map(({ dead_letter }) => dead_letter),
    bundles.map(({ topic }) => topic),
    bundles.map(({ events }) => events),
    textArray(bundles.map(({ lines }) => lines)),
    bundles.map(({ urgent_keys }) => urgent_keys),
    withPositions,
  ]);
  if (added.length !== bundles.length) return;
  for (const [index, { topic, lines }] of bundles.entries()) remember(added[index]!.stamp, topic, lines);
}

export interface OutboxPage {
  readonly records: readonly UnsentRecord[];
  /** Whether no position accounts for some of them. */
  readonly needsCheckpoint: boolean;
}

export interface StoredBundle {
  readonly bundle: string;
  readonly dead_letter: boolean;
  readonly with_positions: boolean;
  readonly lines: string | Buffer;
}

export function toPage(bundles: readonly StoredBundle[]): OutboxPage {
  return {
    records: bundles.flatMap(({ bundle, dead_letter, lines }) =>
      unbundle(bundle, dead_letter, typeof lines === 'string' ? Buffer.from(lines) : lines),
    ),
    needsCheckpoint: bundles.some((bundle) => !bundle.with_positions),
  };
}

/** A topic's oldest events. There is no cursor, which would pass over a bundle that commits late. */
export async function readOutbox(sql: Sql, topic: string): Promise<OutboxPage> {
  const known = recall(topic);
  const page = await inIndexOrder<StoredBundle & { stamp: string }>(
    sql,
    `SELECT bundle, dead_letter, with_positions, stamp, CASE WHEN stamp = ANY($2::text[]) THEN '' ELSE lines END AS lines FROM (
       SELECT *, ${BUNDLE} AS bundle, ${STAMP} AS stamp,
         sum(octet_length(lines)) OVER (ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS before
       FROM pin_stream.outbox_bundles WHERE ${OF_TOPIC} ORDER BY id LIMIT ${PAGE_BUNDLES}
     ) AS page WHERE coalesce(before, 0) < ${PAGE_LENGTH} ORDER BY page.id`,
    [topic, textArray([...known.keys()])],
  );
  for (const { stamp } of page) forget(stamp);
  return toPage(page.map((bundle) => ({ ...bundle, lines: known.get(bundle.stamp) ?? bundle.lines })));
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
  const [gone, kept] = [Map.groupBy(sent, ({ bundle }) => bundle), Map.groupBy(unsent, ({ bundle }) => bundle)];
  const emptied = [...gone.keys()].filter((bundle) => !kept.has(bundle));
  const shortened = [...kept].filter(([bundle]) => gone.has(bundle));
  await Promise.all([
    // Not if another relay has taken events out meanwhile, which this would put back.
    ...shortened.map(([bundle, left]) =>
      sql.query(
        `UPDATE pin_stream.outbox_bundles SET events = $4, lines = $5
         WHERE topic = $1 AND id = $2 AND ${BUNDLE} = $3 AND events = $4::integer + $6::integer`,
        [topic, idOf(bundle), bundle, left.length, left.map(({ line }) => line).join('\n'), gone.get(bundle)!.length],
      ),
    ),
    sql.query(
      `WITH gone AS (
         DELETE FROM pin_stream.outbox_bundles WHERE ${WITH_IDS} AND ${BUNDLE} = ANY($3::text[])
       ) SELECT set_config('synchronous_commit', 'off', true)`,
      [topic, emptied.map(idOf), emptied],
    ),
  ]);
}

/** The topics that have unsent events. */
export async function outboxTopics(sql: Sql): Promise<string[]> {
  const rows = await sql.query<{ topic: string }>(
    'SELECT topic FROM pin_stream.outbox_heads() ORDER BY topic COLLATE "C"',
  );
  return rows.map(({ topic }) => topic);
}

/** The ids of the first and the last bundle of each of `topics` that has any. */
export function outboxSpans(sql: Sql, topics: readonly string[]) {
  return sql.query<{ topic: string; first: bigint; last: bigint }>(
    `SELECT topic, head AS first, (
       SELECT max(id) FROM pin_stream.outbox_bundles WHERE topic = queue.topic AND id >= head
     ) AS last FROM pin_stream.outbox_heads() AS queue WHERE topic = ANY($1::text[])`,
    [topics],
  );
}

/** Those of `topics` that have more than `limit` unsent events. */
export async function overfullTopics(sql: Sql, topics: readonly string[], limit: number): Promise<string[]> {
  const rows = await inIndexOrder<{ name: string }>(
    sql,
    `SELECT topic AS name FROM pin_stream.outbox_heads() AS queue WHERE topic = ANY($1::text[]) AND $2::bigint < (
       SELECT sum(events) FROM (
         SELECT events FROM pin_stream.outbox_bundles WHERE topic = queue.topic AND id >= head ORDER BY id LIMIT $2::bigint + 1
       ) AS oldest
     ) ORDER BY array_position($1, topic)`,
    [topics, limit],
  );
  return rows.map(({ name }) => name);
}
