import { plannedCommand, type Context, type Sql } from '../../index.ts';
import { users } from '../model/user.ts';
import { PAGE_SIZE } from '../operations/pace.ts';
import { counted, requireTables } from './shared.ts';

export const signOutCommand = plannedCommand(
  'sign-out',
  'revoke all Active sessions, as after a restore',
  plan,
).requiredOption('--all', 'of every user');

async function plan(context: Context) {
  requireTables(context);
  const { database } = context;
  const [counts] = await database.longTransaction((sql) =>
    sql.query<{ total: number }>(
      `SELECT count(*)::float8 AS total FROM identity.refresh_sessions WHERE status = 'Active'`,
    ),
  );
  const { total } = counts!;
  if (total === 0) return { json: { total }, text: ['No session is Active.'] };
  return {
    json: { total },
    text: [`Revoke ${counted(total, 'Active session')}, so that every user must sign in again.`],
    async run() {
      let revoked = 0;
      let after: string | undefined;
      do {
        const page = await database.transaction((sql) => revokePage(sql, after));
        revoked += page.revoked;
        after = page.last;
      } while (after);
      return { json: { revoked }, text: [`Revoked ${counted(revoked, 'session')}.`] };
    },
  };
}

/** Like every writer it locks the users first, and only a page of them, so that a block does not wait long. */
async function revokePage(sql: Sql, after: string | undefined) {
  const holders = await sql.query<{ user_id: string }>(
    `SELECT DISTINCT user_id FROM identity.refresh_sessions
     WHERE status = 'Active' ${after ? 'AND user_id > $1' : ''} ORDER BY user_id LIMIT ${PAGE_SIZE}`,
    after ? [after] : [],
  );
  const ids = holders.map(({ user_id }) => user_id);
  await users.lock(sql, 'id', ids);
  const revoked = await sql.query(
    `UPDATE identity.refresh_sessions SET status = 'Revoked', revoked_at = now(), revoke_reason = 'AdminBlock'
     WHERE user_id = ANY($1::uuid[]) AND status = 'Active' RETURNING 1`,
    [ids],
  );
  return { revoked: revoked.length, last: ids.at(-1) };
}
