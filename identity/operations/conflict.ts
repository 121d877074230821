import type { Sql } from '../../index.ts';
import { PHONE_CONFLICT } from '../talent-sync/sync-state.ts';

/** For a conflict that still stands: a later letter that applied, such as a block, has set the state to Synced. */
export async function keepInConflict(sql: Sql, talentId: string): Promise<void> {
  await sql.query(
    `UPDATE identity.talent_sync_state SET status = 'Conflict', last_error = $2
     WHERE aggregate_type = 'User' AND external_id = $1`,
    [talentId, PHONE_CONFLICT],
  );
}
