import type { Sql } from '../core/database.ts';
import { ANY_GUID, canonicalGuid } from '../core/guid.ts';
import type { StreamRecord } from '../core/record.ts';
import { readLetterRecords, type LetterStatus } from './dead-letters.ts';
import { asDigest, parseVersion, storable, type PipelineId, type WithVersionAsText } from './stored-record.ts';

/** A letter must meet every condition that is given. */
export interface LetterFilter {
  /** Each must pass `isLetterId`. */
  readonly ids?: readonly string[];
  readonly topology?: string;
  readonly code?: string;
  /** A Guid matches in any format and either letter case. */
  readonly keys?: readonly string[];
  /** The time of the first failure: `since` is included, `until` is not. */
  readonly since?: Date;
  readonly until?: Date;
  /** `open` by default. */
  readonly status?: LetterStatus | 'any';
}

/** A dead letter without its record. `key` and `details` may hold personal data. */
export interface DeadLetter extends PipelineId {
  readonly id: string;
  readonly key: string | null;
  readonly version: bigint | null;
  readonly messageId: string | null;
  readonly code: string;
  readonly reason: string;
  readonly details: Readonly<Record<string, unknown>> | null;
  readonly status: LetterStatus;
  readonly failures: number;
  readonly createdAt: Date;
  readonly closedAt: Date | null;
}

/** What it takes to send a letter in again, in order and in pages of a bounded size. */
export interface QueuedLetter extends PipelineId {
  readonly id: string;
  readonly bytes: number;
}

const MATCHING = `FROM pin_stream.dead_letters AS letter
  WHERE ($1::uuid[] IS NULL OR id = ANY($1)) AND ($2::text IS NULL OR topology = $2) AND ($3::text IS NULL OR code = $3)
    AND ($4::text[] IS NULL OR key = ANY($4)) AND ($5::timestamptz IS NULL OR created_at >= $5)
    AND ($6::timestamptz IS NULL OR created_at < $6) AND ($7::text = 'any' OR status = $7)`;

function valuesOf({ ids, topology, code, keys, since, until, status = 'open' }: LetterFilter): unknown[] {
  const spellings = keys?.flatMap(spellingsOf);
  return [ids, topology && storable(topology), code && storable(code), spellings?.map(storable), since, until, status];
}

/** A record that could not be decoded is kept under its key as the producer wrote it. */
function spellingsOf(key: string): string[] {
  const guid = canonicalGuid(key);
  const formats = guid ? [guid, guid.replaceAll('-', ''), `{${guid}}`] : [];
  return [key, ...formats.flatMap((format) => [format, format.toUpperCase()])];
}

export function isLetterId(text: string): boolean {
  return ANY_GUID.test(text);
}

export async function countLetters(sql: Sql, filter: LetterFilter): Promise<number> {
  const [row] = await sql.query<{ count: bigint }>(`SELECT count(*) ${MATCHING}`, valuesOf(filter));
  return Number(row?.count);
}

/** One page, oldest first. `after` is the id of the last letter of the page before. */
export async function searchLetters(
  sql: Sql,
  filter: LetterFilter,
  { limit, after }: { readonly limit: number; readonly after?: string },
): Promise<DeadLetter[]> {
  const rows = await sql.query<WithVersionAsText<DeadLetter>>(
    `SELECT ${asDigest('id')}, topology, pipeline, key, version, message_id AS "messageId", code, reason, details,
       status, failures, created_at AS "createdAt", closed_at AS "closedAt"
     ${MATCHING} AND ($9::uuid IS NULL OR (created_at, record_offset, id) >
       (SELECT created_at, record_offset, id FROM pin_stream.dead_letters WHERE id = $9))
     ORDER BY created_at, record_offset, letter.id LIMIT $8`,
    [...valuesOf(filter), limit, after],
  );
  return rows.map(parseVersion);
}

/** One letter of any status, with its record. */
export async function readLetter(sql: Sql, id: string): Promise<(DeadLetter & { record: StreamRecord }) | undefined> {
  const [letter] = isLetterId(id) ? await searchLetters(sql, { ids: [id], status: 'any' }, { limit: 1 }) : [];
  const record = letter && (await readLetterRecords(sql, [letter.id])).get(letter.id);
  return letter && record && { ...letter, record };
}

/** The open letters that match, each key's in version order. */
export function queueLetters(sql: Sql, filter: LetterFilter): Promise<QueuedLetter[]> {
  return sql.query(
    `SELECT ${asDigest('id')}, topology, pipeline,
       coalesce(octet_length(record_value), 0) + octet_length(record_headers) AS bytes
     ${MATCHING} ORDER BY topology, pipeline, key, version, record_timestamp, record_offset`,
    valuesOf({ ...filter, status: 'open' }),
  );
}

/** Discards the open letters that match, for good: their events stay skipped. Resolves to how many there were. */
export async function discardMatching(sql: Sql, filter: LetterFilter): Promise<number> {
  const [row] = await sql.query<{ count: bigint }>(
    `WITH discarded AS (
       UPDATE pin_stream.dead_letters SET status = 'discarded', closed_at = now()
       WHERE id IN (SELECT id ${MATCHING} ORDER BY id FOR UPDATE) RETURNING 1
     ) SELECT count(*) FROM discarded`,
    valuesOf({ ...filter, status: 'open' }),
  );
  return Number(row?.count);
}
