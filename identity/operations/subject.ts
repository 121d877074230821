import type { Sql } from '../../index.ts';

/** What PIN holds of a user or a company, without personal data. */
export interface Subject {
  readonly kind: 'user' | 'company';
  readonly id: string;
  readonly talentId: string | null;
  readonly status: string;
  readonly blockReason: string | null;
  readonly version: bigint;
  readonly accessVersion: bigint | null;
  readonly replicaVersion: bigint | null;
}

/** A row of `talent_sync_state`. It may exist for someone whom PIN could not create. */
export interface SyncState {
  readonly kind: Subject['kind'];
  readonly status: string;
  readonly lastEventId: string | null;
  readonly lastEventAt: Date | null;
  readonly lastError: string | null;
}

/** Those who have `id` as their Talent id, then those who have it as their PIN id. After a merge these may differ. */
export function findSubjects(sql: Sql, id: string): Promise<Subject[]> {
  return sql.query(
    `SELECT * FROM (
       SELECT 'user' AS kind, id, external_talent_user_id AS "talentId", status, block_reason AS "blockReason", version,
         access_version AS "accessVersion", replica_version AS "replicaVersion"
       FROM identity.users WHERE id = $1 OR external_talent_user_id = $1
       UNION ALL
       SELECT 'company', id, external_talent_tenant_id, status, suspend_reason, version, NULL, replica_version
       FROM identity.companies WHERE id = $1 OR external_talent_tenant_id = $1
     ) AS found ORDER BY "talentId" IS DISTINCT FROM $1, kind DESC`,
    [id],
  );
}

export async function readSyncState(sql: Sql, talentId: string): Promise<SyncState | undefined> {
  const [state] = await sql.query<SyncState>(
    `SELECT CASE aggregate_type WHEN 'User' THEN 'user' ELSE 'company' END AS kind, status,
       last_event_id AS "lastEventId", last_event_at AS "lastEventAt", last_error AS "lastError"
     FROM identity.talent_sync_state WHERE aggregate_type IN ('User', 'Tenant') AND external_id = $1
     ORDER BY aggregate_type DESC`,
    [talentId],
  );
  return state;
}
