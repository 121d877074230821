import { table, type Row } from '../../index.ts';

/** Insert only. */
export const blockAudit = table({
  name: 'identity.user_block_audit',
  key: 'user_id',
  columns: { user_id: 'uuid', action: 'text', reason: 'text?', actor_id: 'uuid?', comment: 'text?', event_id: 'text?' },
});
export type BlockAuditRow = Row<typeof blockAudit>;
