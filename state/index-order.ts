import type { Sql } from '../core/postgres/database.ts';

/**
 * Within a transaction, runs a query for the first rows of a queue. A planner that expects few rows would fetch them
 * all and sort them, and so read the whole queue.
 */
export async function inIndexOrder<Row>(sql: Sql, text: string, values?: readonly unknown[]): Promise<Row[]> {
  const [, rows] = await Promise.all([
    sql.query(`SELECT set_config('enable_bitmapscan', 'off', true)`),
    sql.query<Row>(text, values),
    sql.query(`SELECT set_config('enable_bitmapscan', NULL, true)`),
  ]);
  return rows;
}
