import type { Context, Sql } from '../../../index.ts';
import { SERVICE_ID } from '../../model/service.ts';
import { changedUsers, users, type User } from '../../model/user.ts';
import { PhoneBook } from '../../talent-sync/phone-book.ts';
import { talentSync } from '../../talent-sync/topology.ts';
import { ACCESS, USERS } from '../../topics.ts';
import { republish } from '../republish.ts';
import { lastArchiving, NOT_GRANTED_AGAIN, REACTIVATE, restamp } from './assignments.ts';
import { DELETION_COLUMNS, selectDeleted, valuesOf, type Deletion, type Selection } from './selection.ts';

export interface UserDeletion extends Deletion {
  /** Who has their phone now, or gets it back before them. */
  readonly holderId: string | null;
}

/** The last deleted come first, since they were the last to hold their phones. */
export function findDeletedUsers(sql: Sql, selection: Selection): Promise<UserDeletion[]> {
  return sql.query(
    `WITH chosen AS (
       SELECT ${DELETION_COLUMNS}, status_after_undo, block_reason, last_sign_in_at, phone_number
       FROM identity.users AS stored WHERE ${selectDeleted('external_talent_user_id')}
     ), once_active AS (
       SELECT user_id AS id FROM identity.refresh_sessions WHERE user_id IN (SELECT id FROM chosen WHERE inferred)
       UNION SELECT user_id FROM identity.user_block_audit WHERE user_id IN (SELECT id FROM chosen WHERE inferred)
     )
     SELECT id, "deletedAt", inferred, "passedOver", "deletedAgain",
       coalesce(status_after_undo, CASE WHEN block_reason IS NOT NULL THEN 'Blocked'
         WHEN last_sign_in_at IS NOT NULL OR once_active.id IS NOT NULL THEN 'Active' ELSE 'Invited' END) AS status,
       coalesce(
         (SELECT id FROM identity.users WHERE phone_number = chosen.phone_number AND status <> 'Archived'),
         nullif(first_value(id) OVER (PARTITION BY phone_number, "deletedAgain" ORDER BY "deletedAt" DESC, id), id)
       ) AS "holderId"
     FROM chosen LEFT JOIN once_active USING (id) ORDER BY "deletedAt" DESC, id`,
    valuesOf(selection),
  );
}

/** Brings back those of a page who are still Archived and whose phone is still free. */
export async function undoUsers(sql: Sql, config: Context['config'], page: readonly Deletion[]) {
  const planned = new Map(page.map(({ id, status }) => [id, status]));
  const archived = (await users.lock(sql, 'id', planned.keys())).filter(({ status }) => status === 'Archived');
  const phones = archived.map(({ phone_number }) => phone_number);
  const [phoneBook, rejected] = await Promise.all([PhoneBook.load(sql, [], phones), rejectedVersions(sql, archived)]);
  const refused: { id: string; holderId: string }[] = [];
  const restored: User[] = [];
  for (const user of archived) {
    const holderId = phoneBook.holderOf(user.phone_number);
    if (holderId) refused.push({ id: user.id, holderId });
    else restored.push(revived(user, planned.get(user.id)!, rejected.get(user.external_talent_user_id)));
  }

  const ids = restored.map(({ id }) => id);
  const assignments = await restoreAssignments(sql, ids);
  await changedUsers.update(sql, restored);
  const published = [await republish(sql, config, USERS, ids), await republish(sql, config, ACCESS, ids)];
  return { rows: ids.length, assignments, refused, events: published.reduce((sum, { events }) => sum + events, 0) };
}

function revived(user: User, plannedStatus: string, rejectedVersion: bigint | undefined): User {
  const status = user.status_after_undo ?? plannedStatus;
  const isBlocked = status === 'Blocked';
  const isRejectedLater = rejectedVersion !== undefined && rejectedVersion > (user.replica_version ?? -1n);
  return {
    ...user,
    status,
    block_reason: isBlocked ? (user.block_reason ?? 'TalentBlocked') : null,
    blocked_at: isBlocked ? (user.blocked_at ?? user.last_synced_at ?? new Date()) : null,
    replica_version: isRejectedLater ? rejectedVersion : user.replica_version,
    status_after_undo: null,
    deleted_at: null,
    deleted_again_at: null,
    updated_by: SERVICE_ID,
  };
}

/**
 * A snapshot with a bad field archives its user without moving `replica_version`, so its replay would do it again.
 * Resolves to the highest version of such a snapshot, by Talent id.
 */
async function rejectedVersions(sql: Sql, archived: readonly User[]): Promise<Map<string | null, bigint>> {
  const rows = await sql.query<{ key: string; version: bigint }>(
    `SELECT key, max(version)::bigint AS version FROM pin_stream.dead_letters
     WHERE key = ANY($1::text[]) AND topology = $2 AND code IN ('IDENTITY_SYNC_INVALID_PAYLOAD', 'IDENTITY_SYNC_INVALID_PHONE')
     GROUP BY key`,
    [archived.flatMap(({ external_talent_user_id }) => external_talent_user_id ?? []), talentSync.name],
  );
  return new Map(rows.map(({ key, version }) => [key, version]));
}

/** Call it while the users still have their `deleted_at`. Resolves to the number that are Active again. */
async function restoreAssignments(sql: Sql, userIds: readonly string[]): Promise<number> {
  const revokedWithUser = `lost.user_id = ANY($1::uuid[]) AND lost.status = 'Revoked' AND lost.revoke_reason = 'UserArchived'
    AND lost.revoked_at = (SELECT deleted_at FROM identity.users WHERE id = lost.user_id)`;
  const archiving = lastArchiving('lost.project_id');
  await sql.query(
    `UPDATE identity.role_assignments AS lost SET ${restamp('ScopeResourceRemoved', archiving)}
     WHERE ${revokedWithUser} AND scope_type = 'Project' AND ${archiving} >= least(granted_at, revoked_at)
       AND (${archiving} <= (SELECT undone_through FROM identity.project_versions WHERE project_id = lost.project_id)) IS NOT TRUE`,
    [userIds],
  );
  const restored = await sql.query(
    `UPDATE identity.role_assignments AS lost SET ${REACTIVATE} WHERE ${revokedWithUser} AND ${NOT_GRANTED_AGAIN} RETURNING 1`,
    [userIds],
  );
  return restored.length;
}
