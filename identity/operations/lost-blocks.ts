/** Blocks and archivings that consumers were told of and the database lacks. Call `readPublished` first. */
import type { Sql } from '../../index.ts';
import { AccessBook } from '../model/access-book.ts';
import { blockAudit, type BlockAuditRow } from '../model/block-audit.ts';
import type { UserBlockReason } from '../model/published-events.ts';
import { SERVICE_ID } from '../model/service.ts';
import { announceAccess, archive, block } from '../model/user-lifecycle.ts';
import { changedUsers, users } from '../model/user.ts';
import { COMPANIES, USERS } from '../topics.ts';
import { pagesOf } from './pages.ts';
import { HELD } from './published.ts';

const SINCE = 'to_timestamp(held.since / 1000)';
const MADE_IN_PIN = `held.reason <> 'TalentBlocked'`;
/** If Talent has said something since, its events have been read again and have the last word. */
const TALENT_IS_SILENT = `coalesce(stored.last_synced_at < ${SINCE}, true)`;

/** With the users whom the database lacks, whose `status` is null. */
const LOST = `
SELECT held.id, held.standing, held.reason, held.event_id, ${SINCE} AS at, stored.status
FROM ${HELD[USERS]} AS held LEFT JOIN identity.users AS stored USING (id)
WHERE stored.status IS DISTINCT FROM 'Archived' AND (
  held.standing = 'Archived' OR held.standing = 'Blocked'
  AND CASE WHEN ${MADE_IN_PIN}
    THEN (stored.status = 'Blocked' AND stored.block_reason IS DISTINCT FROM 'TalentBlocked'
      AND coalesce(stored.blocked_at >= ${SINCE}, true)) IS NOT TRUE
    ELSE stored.status IS DISTINCT FROM 'Blocked' AND ${TALENT_IS_SILENT}
  END
  -- The database has had this very block, or an operator has lifted the user's block since.
  AND NOT EXISTS (
    SELECT FROM identity.user_block_audit WHERE user_id = held.id
      AND (action = 'Blocked' AND event_id = held.event_id OR action = 'Unblocked' AND at >= ${SINCE})
  )
)`;

interface Lost {
  readonly id: string;
  readonly standing: 'Blocked' | 'Archived';
  readonly reason: UserBlockReason | null;
  readonly event_id: string | null;
  readonly at: Date;
  readonly status: string | null;
}

/** Those that no Talent event brings back. */
export function findLostPinBlocks(sql: Sql): Promise<Lost[]> {
  return sql.query<Lost>(`${LOST} AND ${MADE_IN_PIN} ORDER BY held.since, held.id`);
}

/** Blocks and archives users as they were. It publishes nothing, but moves their versions, so they are compared again. */
export async function repeatLostBlocks(sql: Sql): Promise<{ blocks: number; archivings: number }> {
  const repeated = { blocks: 0, archivings: 0 };
  for await (const page of await pagesOf<Lost>(sql, `${LOST} AND stored.id IS NOT NULL`)) {
    const lost = new Map(page.map((each) => [each.id, each]));
    const stored = await users.lock(sql, 'id', lost.keys());
    const access = new AccessBook(sql);
    await Promise.all([access.loadSessions([...lost.keys()]), access.loadAssignments([...lost.keys()])]);
    const audit: BlockAuditRow[] = [];
    const accounts = stored.map((user) => {
      const { id, standing, reason: published, event_id, at } = lost.get(user.id)!;
      const account = { user, sessions: access.sessionsOf(id), assignments: access.assignmentsOf(id), events: [] };
      if (standing === 'Archived') return announceAccess(archive(account, at, event_id ?? 'restore'));
      const reason = published ?? (user.external_talent_user_id ? 'TalentBlocked' : 'AdminDecision');
      audit.push({
        user_id: id,
        action: 'Blocked',
        reason,
        actor_id: null,
        comment: 'Repeated after a restore',
        event_id,
      });
      return block(account, reason, at);
    });
    access.keep(accounts.flatMap(({ events }) => events));
    await changedUsers.update(
      sql,
      accounts.map(({ user }) => ({ ...user, updated_by: SERVICE_ID })),
    );
    await Promise.all([access.save(), blockAudit.insert(sql, audit)]);
    repeated.blocks += audit.length;
    repeated.archivings += accounts.length - audit.length;
  }
  return repeated;
}

/** A restore that loses an undo leaves its user Archived again. A block made since then must hold after the next undo. */
export async function keepBlocksForUndo(sql: Sql): Promise<void> {
  await sql.query(
    `UPDATE identity.users AS stored SET status_after_undo = 'Blocked', block_reason = held.reason, blocked_at = ${SINCE}
     FROM ${HELD[USERS]} AS held WHERE held.id = stored.id AND stored.status = 'Archived'
       AND held.standing = 'Blocked' AND ${MADE_IN_PIN}`,
  );
}

/** Suspends and archives companies as they were, and publishes nothing. Resolves to their number. */
export async function repeatLostSuspensions(sql: Sql): Promise<number> {
  const repeated = await sql.query(
    `UPDATE identity.companies AS stored SET updated_by = $1,
       status = CASE held.standing WHEN 'Archived' THEN 'Archived' ELSE 'Suspended' END,
       suspend_reason = CASE held.standing WHEN 'Archived' THEN stored.suspend_reason ELSE 'TalentBlocked' END,
       status_after_undo = CASE held.standing WHEN 'Archived' THEN stored.status END,
       deleted_at = CASE held.standing WHEN 'Archived' THEN ${SINCE} ELSE stored.deleted_at END
     FROM ${HELD[COMPANIES]} AS held WHERE held.id = stored.id AND stored.status <> 'Archived'
       AND (held.standing = 'Archived' OR held.standing = 'Blocked' AND stored.status <> 'Suspended' AND ${TALENT_IS_SILENT})
     RETURNING 1`,
    [SERVICE_ID],
  );
  return repeated.length;
}
