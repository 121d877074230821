import type { ScratchDatabase } from '../support/database.ts';

/** Adds users whom no consumer has heard of, a hundredth of them Blocked. Each one's Talent id is their PIN id. */
export async function fillUsers(db: ScratchDatabase, count: number): Promise<void> {
  await db.rows(
    `INSERT INTO identity.users (id, external_talent_user_id, type, first_name, last_name, phone_number, email, status,
       block_reason, replica_version, version)
     SELECT id, id, 'DeveloperManager', 'Анна', 'Иванова', '+7900' || lpad(n::text, 7, '0'), 'anna' || n || '@example.ru',
       CASE n % 100 WHEN 0 THEN 'Blocked' ELSE 'Active' END, CASE n % 100 WHEN 0 THEN 'TalentBlocked' END, 1, 1
     FROM (SELECT n, gen_random_uuid() AS id FROM generate_series(1, $1::integer) AS n) AS numbered`,
    [count],
  );
  await db.rows('ANALYZE identity.users');
}
