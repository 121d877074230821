import { announce, announceAccess, archive, block, unblock, type Account } from '../model/user-lifecycle.ts';
import type { User } from '../model/user.ts';
import type { Move, UserEvent } from './contracts.ts';
import { ARCHIVED_IS_FINAL, deletedAgain, LOCAL_BLOCK_LIFTED } from './verdicts.ts';

/** Moves a user's status as Talent asks, adding to `warnings`. Returns the same account if nothing moves. */
export function moveUser(
  account: Account,
  move: Move,
  event: UserEvent,
  liftsLocalBlocks: boolean,
  warnings: string[],
): Account {
  const { status, block_reason: reason, blocked_at: blockedAt, talent_block_version: blockVersion } = account.user;
  if (status === 'Archived') {
    if (move !== 'delete') warnings.push(ARCHIVED_IS_FINAL);
    return account;
  }
  if (move === 'delete') return archive(account, event.time, event.messageId);
  if (move === 'block') return status === 'Blocked' ? account : block(account, 'TalentBlocked', event.time);
  if (status !== 'Blocked') return account;
  if (blockVersion !== null && event.payload.Version < blockVersion) return account;
  // An early block that no block of the sync has confirmed was stale, so it must not turn an Invited user Active.
  if (reason === 'TalentBlocked') return unblock(account, account.user.status_before_early_block ?? 'Active');

  // An old event that is read again must not undo a block that PIN has made since.
  if (!liftsLocalBlocks || (blockedAt !== null && event.time < blockedAt)) {
    warnings.push('local-block-kept');
    return account;
  }
  warnings.push(LOCAL_BLOCK_LIFTED);
  return unblock(account);
}

/** What an event that asks for `move` leaves on the row, whether or not the status moves. */
export function noteMove(user: User, move: Move, { payload, time }: UserEvent): Partial<User> | undefined {
  if (user.status !== 'Archived') return move === 'block' ? { status_before_early_block: null } : undefined;
  if (move === 'delete') return deletedAgain(user, time);
  // Archived is final, but an undo must not bring back a user whom Talent has blocked meanwhile as unblocked.
  if (move === 'block') return { status_after_undo: 'Blocked', status_before_early_block: null };
  const isTalentsBlock =
    user.block_reason === 'TalentBlocked' || (!user.block_reason && user.status_after_undo === 'Blocked');
  const lifts = move === 'unblock' && isTalentsBlock && payload.Version >= (user.talent_block_version ?? 0n);
  return lifts ? { status_after_undo: user.status_before_early_block ?? 'Active' } : undefined;
}

/** What a bare move publishes. A block has said it all with its signal. */
export function announceMove(moved: Account): Account {
  if (moved.user.status === 'Blocked') return moved;
  return moved.user.status === 'Archived' ? announceAccess(announce(moved)) : announce(moved);
}
