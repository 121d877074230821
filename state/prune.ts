import type { Sql } from '../core/postgres/database.ts';
import { inIndexOrder } from './index-order.ts';

const ROWS_PER_STEP = 5000;
const END = `now() - $1 * interval '1 millisecond'`;
const DISCARDED = `status = 'discarded' AND NOT pruned`;

/** A discarded letter keeps its id, fingerprint and position, since those keep its event skipped. */
const EMPTY_LETTER = `UPDATE pin_stream.dead_letters SET pruned = true, key = NULL, message_id = NULL, details = NULL,
  reason = 'Its record is no longer kept.', record_key = NULL, record_value = NULL, record_headers = '[]'`;

/**
 * One small step of dropping what is past its retention, in milliseconds. Resolves to whether more may be left. It goes
 * on from the times in `reached`, and moves them, so that it does not walk the dead rows that an old snapshot keeps.
 * What it has passed over, such as a locked or a restored row, stays until the caller clears them.
 */
export async function prune(
  sql: Sql,
  retention: { inbox: number; deadLetters: number },
  reached = new Map<string, Date>(),
): Promise<boolean> {
  const from = (condition: string) => reached.get(condition) ?? '-infinity';
  const step = async (table: string, time: string, condition: string, age: number, change?: string) => {
    const [changed] = await inIndexOrder<{ more: boolean; last: Date; end: Date }>(
      sql,
      `WITH changed AS (
         ${change ?? `DELETE FROM pin_stream.${table}`} WHERE id = ANY(ARRAY(
           SELECT id FROM pin_stream.${table} WHERE ${time} >= $2 AND ${time} < ${END} AND ${condition}
           ORDER BY ${time} LIMIT ${ROWS_PER_STEP} FOR UPDATE SKIP LOCKED
         )) RETURNING ${time}
       ) SELECT count(*) = ${ROWS_PER_STEP} AS more, date_trunc('second', max(${time})) AS last, date_trunc('second', ${END}) AS end FROM changed`,
      [age, from(condition)],
    );
    const { more, last, end } = changed!;
    reached.set(condition, more ? last : end);
    return more;
  };
  const { inbox, deadLetters } = retention;
  // A mirror has noted the values of such a letter, under its message id.
  await sql.query(
    `DELETE FROM pin_stream.mirror_notes WHERE kind = 'aside' AND name = ANY(ARRAY(
       SELECT message_id FROM pin_stream.dead_letters WHERE closed_at >= $2 AND closed_at < ${END}
         AND ${DISCARDED} ORDER BY closed_at LIMIT ${2 * ROWS_PER_STEP}
     ))`,
    [deadLetters, from(DISCARDED)],
  );
  return [
    await step('inbox', 'marked_at', 'true', inbox),
    await step('dead_letters', 'closed_at', `status IN ('resolved', 'superseded')`, deadLetters),
    await step('dead_letters', 'closed_at', DISCARDED, deadLetters, EMPTY_LETTER),
    await step('mirror_notes', 'noted_at', `kind = 'moved'`, inbox),
  ].includes(true);
}
