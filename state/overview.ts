import type { Sql } from '../core/database.ts';
import type { PipelineId } from './stored-record.ts';

/** What a batch asks first, to skip the lookups that cannot find anything. */
export interface Overview {
  /** Changes when the database is restored, recreated, restarted or failed over. Redis marks count within one. */
  readonly epoch: string;
  readonly hasWaiting: boolean;
  readonly hasDeadLetters: boolean;
}

export async function readOverview(sql: Sql, { topology, pipeline }: PipelineId): Promise<Overview> {
  const [overview] = await sql.query<Overview>(
    `SELECT
       concat_ws('.', extract(epoch FROM pg_postmaster_start_time()), oid, pg_relation_filenode('pin_stream.inbox')) AS epoch,
       EXISTS (SELECT FROM pin_stream.waiting WHERE topology = $1 AND pipeline = $2) AS "hasWaiting",
       EXISTS (
         SELECT FROM pin_stream.dead_letters WHERE topology = $1 AND pipeline = $2 AND status IN ('open', 'discarded')
       ) AS "hasDeadLetters"
     FROM pg_database WHERE datname = current_database()`,
    [topology, pipeline],
  );
  if (!overview) throw new Error('The current database is not in pg_database');
  return overview;
}
