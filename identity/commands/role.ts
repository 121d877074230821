import { command, plannedCommand, type Context } from '../../index.ts';
import { DEFAULT_ROLE } from '../talent-sync/user-rule.ts';
import { DEFAULT_ROLE_DEPENDENCY } from '../talent-sync/verdicts.ts';
import { requireTables } from './shared.ts';

export const roleCommand = command('role', 'mend the system role that new users get').addCommand(
  plannedCommand('restore', `create the role ${DEFAULT_ROLE} if it is missing, and wake the users who wait`, plan),
);

const EXISTING = 'SELECT FROM identity.roles WHERE code = $1 AND company_id IS NULL';

async function plan(context: Context) {
  requireTables(context);
  const isMissing = (await context.database.query(EXISTING, [DEFAULT_ROLE])).length === 0;
  const first = isMissing
    ? `Create the system role ${DEFAULT_ROLE}, with no permissions`
    : `Keep the system role ${DEFAULT_ROLE} as it is`;
  return {
    json: { role: DEFAULT_ROLE },
    text: [`${first}, and wake the users who wait for it.`],
    run: () =>
      context.database.transaction(async (sql) => {
        // No unique index keeps two runs at once from creating two roles.
        await sql.query('SELECT pg_advisory_xact_lock(hashtext($1))', [DEFAULT_ROLE_DEPENDENCY]);
        const added = await sql.query(
          `INSERT INTO identity.roles (id, code) SELECT gen_random_uuid(), $1 WHERE NOT EXISTS (${EXISTING}) RETURNING id`,
          [DEFAULT_ROLE],
        );
        await sql.query('SELECT pin_stream.wake($1)', [DEFAULT_ROLE_DEPENDENCY]);
        const created = added.length > 0;
        return {
          json: { created },
          text: [created ? 'Created the role. Have its permissions set.' : 'The role exists.'],
        };
      }),
  };
}
