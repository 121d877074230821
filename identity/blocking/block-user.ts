/** PIN's own block and unblock. Each is one transaction: the user, their sessions, the event and the audit row. */
import type { Context, Sql } from '../../index.ts';
import { AccessBook } from '../model/access-book.ts';
import { blockAudit, type BlockAuditRow } from '../model/block-audit.ts';
import { userEvents } from '../model/publish.ts';
import { SERVICE_ID } from '../model/service.ts';
import { announce, block, unblock, type Account } from '../model/user-lifecycle.ts';
import { changedUsers, users, type User } from '../model/user.ts';
import { BlockRequest, check, Refusal, UnblockRequest, UserId } from './request.ts';

const BLOCK_PERMISSION = 'identity.users.block';

export interface StatusChange {
  readonly userId: string;
  readonly status: string;
  /** False if the user had that status already: nothing was written or published. */
  readonly changed: boolean;
}

/** `id` and `request` are checked here, so they may come straight from a caller. Throws a `Refusal`. */
export async function blockUser({ database, config }: Context, id: string, request: unknown): Promise<StatusChange> {
  const userId = check(UserId, id);
  const { reason, actorId = null, comment = null } = check(BlockRequest, request);
  return database.transaction(async (sql) => {
    const headId = reason === 'CompanyRequest' ? actorId : null;
    const user = await lockUser(sql, userId, headId);
    if (headId && !(await mayBlockIn(sql, headId, user.company_id))) {
      const need = `an Active Organization assignment in the user's company with the permission ${BLOCK_PERMISSION}`;
      throw new Refusal('IDENTITY_PERMISSION_DENIED', `The actor must hold ${need}, and must not be blocked.`);
    }
    // Talent may have lifted a block that overtook its backlog, and PIN's own must outlast that.
    const isEarly = user.status_before_early_block !== null;
    if (user.status === 'Blocked' && !isEarly) return { userId, status: user.status, changed: false };

    const access = new AccessBook(sql);
    await access.loadSessions([userId]);
    const at = new Date();
    const own = { ...user, status_before_early_block: null };
    const blocked = block({ user: own, sessions: access.sessionsOf(userId), assignments: [], events: [] }, reason, at);
    access.keep(blocked.events);
    await access.save();
    return record(sql, config, blocked, at, { action: 'Blocked', reason, actor_id: actorId, comment });
  });
}

/** Lifts a block, whoever made it. Revoked sessions stay revoked. */
export async function unblockUser({ database, config }: Context, id: string, request: unknown): Promise<StatusChange> {
  const userId = check(UserId, id);
  const { actorId = null, comment = null } = check(UnblockRequest, request ?? {});
  return database.transaction(async (sql) => {
    const user = await lockUser(sql, userId, null);
    if (user.status !== 'Blocked') return { userId, status: user.status, changed: false };

    const active = announce(unblock({ user, sessions: [], assignments: [], events: [] }));
    const audit = { action: 'Unblocked', reason: user.block_reason, actor_id: actorId, comment };
    return record(sql, config, active, new Date(), audit);
  });
}

/** An actor whose authority counts is locked in the same pass, so that it lasts until the commit. */
async function lockUser(sql: Sql, userId: string, actorId: string | null): Promise<User> {
  const user = (await users.lock(sql, 'id', [userId, actorId ?? userId])).find(({ id }) => id === userId);
  if (!user) throw new Refusal('IDENTITY_USER_NOT_FOUND', `No user has the PIN id ${userId}.`);
  if (user.status === 'Archived') throw new Refusal('IDENTITY_USER_ARCHIVED', `User ${userId} is archived for good.`);
  return user;
}

/** A block leaves assignments Active, so the actor's own status counts too. */
async function mayBlockIn(sql: Sql, actorId: string, companyId: string | null): Promise<boolean> {
  const grants = await sql.query(
    `SELECT FROM identity.role_assignments assignment
     JOIN identity.roles role ON role.id = assignment.role_id JOIN identity.users actor ON actor.id = assignment.user_id
     WHERE assignment.user_id = $1 AND assignment.company_id = $2 AND assignment.status = 'Active'
       AND assignment.scope_type = 'Organization' AND $3 = ANY(role.permissions) AND actor.status IN ('Invited', 'Active')`,
    [actorId, companyId, BLOCK_PERMISSION],
  );
  return grants.length > 0;
}

async function record(
  sql: Sql,
  { topicName }: Context['config'],
  { user, events }: Account,
  at: Date,
  audit: Omit<BlockAuditRow, 'user_id' | 'event_id'>,
): Promise<StatusChange> {
  await changedUsers.update(sql, [{ ...user, updated_by: SERVICE_ID }]);
  for (const { topic, key, type, aggregateType, payload, urgent } of events.flatMap(userEvents)) {
    const [published] = await sql.query<{ id: string }>('SELECT pin_stream.publish($1, $2, $3, $4, $5, $6) AS id', [
      topicName(topic),
      key,
      type,
      aggregateType,
      JSON.stringify(payload),
      at,
    ]);
    if (urgent) await sql.query('SELECT pin_stream.hurry($1, $2)', [topicName(topic), key]);
    await blockAudit.insert(sql, [{ ...audit, user_id: user.id, event_id: published?.id ?? null }]);
  }
  return { userId: user.id, status: user.status, changed: true };
}
