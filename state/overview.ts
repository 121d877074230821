import type { Sql } from '../core/postgres/database.ts';
import type { PipelineId } from './stored-record.ts';
import { textArray } from './text-array.ts';

/** Up to this many discarded letters are cheaper to list than to look up. */
const LETTERS_LISTED = 200;

/** What a batch asks first, to skip the lookups that cannot find anything. */
export interface Overview {
  /** Changes when the database is restored, recreated, restarted or failed over. Redis marks count within one. */
  readonly epoch: string;
  readonly hasWaiting: boolean;
  /** The ids and offsets of the discarded letters, which stay for ever. Null if any letter is open, or they are many. */
  readonly onlyDiscarded: readonly string[] | null;
}

/** Whether anything waits under one of these keys. */
export async function isWaitingUnder(sql: Sql, { topology, pipeline }: PipelineId, keys: readonly string[]) {
  // The concatenations keep the planner on the index of keys.
  const found = await sql.query(
    `SELECT FROM pin_stream.waiting WHERE key = ANY($3::text[]) AND topology || '' = $1 AND pipeline || '' = $2 LIMIT 1`,
    [topology, pipeline, textArray(keys)],
  );
  return found.length > 0;
}

export async function readOverview(sql: Sql, { topology, pipeline }: PipelineId): Promise<Overview> {
  const [overview] = await sql.query<Overview>(
    `SELECT
       concat_ws('.', extract(epoch FROM pg_postmaster_start_time()), oid, pg_relation_filenode('pin_stream.inbox')) AS epoch,
       EXISTS (SELECT FROM pin_stream.waiting_heads() WHERE topology = $1 AND pipeline = $2) AS "hasWaiting",
       (
         SELECT CASE WHEN count(*) <= ${LETTERS_LISTED} AND bool_or(status = 'open') IS NOT TRUE
           THEN coalesce(array_agg(encode(uuid_send(id), 'hex')) || array_agg(record_offset::text), '{}') END
         FROM (
           SELECT id, record_offset, status FROM pin_stream.dead_letters
           WHERE topology = $1 AND pipeline = $2 AND status IN ('open', 'discarded')
           ORDER BY record_offset LIMIT ${LETTERS_LISTED + 1}
         ) AS letters
       ) AS "onlyDiscarded"
     FROM pg_database WHERE datname = current_database()`,
    [topology, pipeline],
  );
  if (!overview) throw new Error('The current database is not in pg_database');
  return overview;
}
