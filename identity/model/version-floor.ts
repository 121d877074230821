import type { Sql } from '../../index.ts';

/** The version from which a new company or user counts. */
export async function readVersionFloor(sql: Sql): Promise<bigint> {
  const [floor] = await sql.query<{ version: bigint }>('SELECT version FROM identity.version_floor');
  return floor?.version ?? 0n;
}
