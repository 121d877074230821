import { table, type Row } from '../../index.ts';
import type { User } from './user.ts';

/** Insert only. */
export const blockAudit = table({
  name: 'identity.user_block_audit',
  key: 'user_id',
  columns: { user_id: 'uuid', action: 'text', reason: 'text?', actor_id: 'uuid?', comment: 'text?', event_id: 'text?' },
});
export type BlockAuditRow = Row<typeof blockAudit>;

/** The row for a change by an event from Talent, if it blocks or unblocks the user. */
export function talentAudit(before: User | undefined, after: User, eventId: string): BlockAuditRow[] {
  const [was, is] = [before?.status === 'Blocked', after.status === 'Blocked'];
  if (was === is || after.status === 'Archived') return [];
  const reason = (is ? after : before!).block_reason;
  const action = is ? 'BlockedByTalent' : reason === 'TalentBlocked' ? 'UnblockedByTalent' : 'LiftedByTalent';
  return [{ user_id: after.id, action, reason, actor_id: null, comment: null, event_id: eventId }];
}
