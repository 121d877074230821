import type { State } from '../../index.ts';
import { AccessBook } from '../model/access-book.ts';
import { blockAudit, talentAudit, type BlockAuditRow } from '../model/block-audit.ts';
import type { Account } from '../model/user-lifecycle.ts';
import { changedUsers, users, type User } from '../model/user.ts';
import type { BlockEvent } from './rule.ts';

export const blockState: State<Account | undefined, Account, BlockEvent> = {
  tables: [users],
  optimistic: true,
  async load(events, { sql }) {
    const talentIds = events.map(({ payload }) => payload.Id);
    const rows = await users.lock(sql, 'external_talent_user_id', talentIds);
    const access = new AccessBook(sql);
    await access.loadSessions(rows.map(({ id }) => id));
    const stored = new Map(rows.map((user) => [user.external_talent_user_id, user]));
    const changed = new Map<string, User>();
    const audit: BlockAuditRow[] = [];

    return {
      read({ payload: { Id } }) {
        const user = changed.get(Id) ?? stored.get(Id);
        return user && { user, sessions: access.sessionsOf(user.id), assignments: [], events: [] };
      },
      keep({ user, events: raised }, { payload: { Id }, messageId }) {
        audit.push(...talentAudit(changed.get(Id) ?? stored.get(Id), user, messageId));
        changed.set(Id, user);
        access.keep(raised);
      },
      async save() {
        await Promise.all([
          changedUsers.update(sql, [...changed.values()]),
          access.save(),
          blockAudit.insert(sql, audit),
        ]);
      },
    };
  },
};
