import type { Sql } from '../../core/postgres/database.ts';
import { digest } from '../../core/digest.ts';
import { asDigest } from '../stored-record.ts';
import { uuidArray } from '../text-array.ts';

export function inboxId(topology: string, dedupeKey: string): string {
  return digest(`${topology}\n${dedupeKey}`);
}

/** Those of `ids` that were handled before. */
export async function findInInbox(sql: Sql, ids: readonly string[]): Promise<string[]> {
  if (ids.length === 0) return [];
  const rows = await sql.query<{ id: string }>(
    `SELECT ${asDigest('id')} FROM pin_stream.inbox WHERE id = ANY($1::uuid[])`,
    [uuidArray(ids)],
  );
  return rows.map((row) => row.id);
}

/** Fails if another worker has marked one of them meanwhile. That failure is what keeps an effect from doubling. */
export async function markInInbox(sql: Sql, ids: readonly string[]): Promise<void> {
  if (ids.length === 0) return;
  await sql.query('INSERT INTO pin_stream.inbox (id) SELECT unnest($1::uuid[]) ORDER BY 1', [uuidArray(ids)]);
}

/** Marks events that will never be applied, whether or not they are marked already. */
export async function markSkipped(sql: Sql, ids: readonly string[]): Promise<void> {
  if (ids.length === 0) return;
  await sql.query('INSERT INTO pin_stream.inbox (id) SELECT unnest($1::uuid[]) ORDER BY 1 ON CONFLICT DO NOTHING', [
    uuidArray(ids),
  ]);
}
