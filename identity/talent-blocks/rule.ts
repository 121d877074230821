import type { Decision, EventOf } from '../../index.ts';
import type { DomainEvent } from '../model/domain-events.ts';
import { SERVICE_ID } from '../model/service.ts';
import { block, type Account } from '../model/user-lifecycle.ts';
import type { User } from '../model/user.ts';
import { userContracts } from '../talent-sync/contracts.ts';

export const blockContracts = { UserBlockedEvent: userContracts.UserBlockedEvent };
export type BlockEvent = EventOf<typeof blockContracts>;

/** A block that is no newer has been applied, or overruled. */
export function knownVersion({ replica_version: synced, talent_block_version: blocked }: User): bigint | null {
  return synced === null || (blocked !== null && blocked > synced) ? blocked : synced;
}

/** `replica_version` stays, so the sync still applies the older events, and the block's version keeps them from lifting it. */
export function blockEarly(
  { payload, time }: BlockEvent,
  account: Account | undefined,
): Decision<Account, DomainEvent> {
  if (!account) return { outcome: 'skipped-unknown-user' };
  const { status } = account.user;
  const user = { ...account.user, talent_block_version: payload.Version, updated_by: SERVICE_ID };
  if (status === 'Archived')
    return { outcome: 'no-op', state: { ...account, user: { ...user, status_after_undo: 'Blocked' } } };
  if (status === 'Blocked') return { outcome: 'no-op', state: { ...account, user } };
  const blocked = block({ ...account, user: { ...user, status_before_early_block: status } }, 'TalentBlocked', time);
  return { outcome: 'status-changed', state: blocked, events: blocked.events };
}
