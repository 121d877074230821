import { randomUUID } from 'node:crypto';
import type { ScratchDatabase } from './database.ts';
import { newUser } from './events.ts';

/** Writes rows as the rest of the identity service does. */
export function accountsIn(db: ScratchDatabase) {
  return {
    async company() {
      const id = randomUUID();
      await db.rows(
        `INSERT INTO identity.companies (id, type, name, slug, status) VALUES ($1, 'Developer', 'Stroy', $2, 'Active')`,
        [id, id],
      );
      return id;
    },

    /** With one Active and one Expired session. */
    async user(companyId: string | null, status = 'Active') {
      const { Id, PhoneNumber } = newUser('');
      await db.rows(
        `INSERT INTO identity.users (id, company_id, type, first_name, last_name, phone_number, status, version, replica_version)
         VALUES ($1, $2, $3, 'Анна', 'Иванова', $4, $5, 7, 3)`,
        [Id, companyId, companyId ? 'DeveloperManager' : 'Investor', PhoneNumber, status],
      );
      await db.rows(
        `INSERT INTO identity.refresh_sessions (id, user_id, status) SELECT gen_random_uuid(), $1, unnest('{Active,Expired}'::text[])`,
        [Id],
      );
      return Id;
    },

    grant: (userId, companyId, { permission = 'identity.users.block', scope = 'Organization', status = 'Active' }) =>
      db.rows(
        `WITH role AS (INSERT INTO identity.roles (id, code, permissions) VALUES (gen_random_uuid(), 'head', $3) RETURNING id)
         INSERT INTO identity.role_assignments (id, user_id, role_id, company_id, scope_type, status)
         SELECT gen_random_uuid(), $1, id, $2, $4, $5 FROM role`,
        [userId, companyId, [permission], scope, status],
      ),

    /** All that a block or an unblock may write. */
    async traceOf(id: string) {
      const [user] = await db.rows('SELECT * FROM identity.users WHERE id = $1', [id]);
      return {
        user,
        sessions: await db.rows('SELECT * FROM identity.refresh_sessions WHERE user_id = $1 ORDER BY status', [id]),
        audit: await db.rows('SELECT * FROM identity.user_block_audit WHERE user_id = $1 ORDER BY id', [id]),
        events: await db.rows(
          `SELECT topic, payload::json, (SELECT json_object_agg(pair->>0, pair->>1) FROM json_array_elements(headers::json) pair) AS headers
           FROM pin_stream.outbox WHERE key = $1 ORDER BY id`,
          [id],
        ),
      };
    },
  };
}
