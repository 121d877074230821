import type { Sql } from '../../index.ts';
import type { TalentEvent } from './contracts.ts';

/** What an event does to its row of `talent_sync_state`. */
export type SyncResult = { readonly localId: string } | { readonly error: string } | 'stale-block';

export const PHONE_CONFLICT = 'IDENTITY_SYNC_PHONE_CONFLICT';

interface SyncRow {
  applied?: { readonly localId: string; readonly event: TalentEvent };
  error: string | null;
}

export async function countStaleBlocks(sql: Sql): Promise<number> {
  return (await sql.query('SELECT FROM identity.talent_sync_state WHERE stale_block_at IS NOT NULL')).length;
}

/** The sync state of one batch's aggregates: each row is written once, as its last event left it. */
export class SyncStates {
  readonly #aggregateType: 'Tenant' | 'User';
  readonly #rows = new Map<string, SyncRow>();
  readonly #staleBlocks = new Map<string, Date>();

  constructor(aggregateType: 'Tenant' | 'User') {
    this.#aggregateType = aggregateType;
  }

  keep(result: SyncResult, event: TalentEvent): void {
    const { Id } = event.payload;
    if (result === 'stale-block') return void this.#staleBlocks.set(Id, event.time);
    if ('localId' in result) this.#staleBlocks.delete(Id);
    if ('error' in result) this.#rows.set(Id, { applied: this.#rows.get(Id)?.applied, error: result.error });
    else this.#rows.set(Id, { applied: { localId: result.localId, event }, error: null });
  }

  async save(sql: Sql): Promise<void> {
    await Promise.all([this.#saveRows(sql), this.#saveStaleBlocks(sql)]);
  }

  async #saveStaleBlocks(sql: Sql): Promise<void> {
    if (this.#staleBlocks.size === 0) return;
    await sql.query(
      `INSERT INTO identity.talent_sync_state (aggregate_type, status, external_id, stale_block_at)
       SELECT $1, 'Synced', id, to_timestamp(ms / 1000) FROM unnest($2::uuid[], $3::float8[]) AS given (id, ms)
       ON CONFLICT (aggregate_type, external_id) DO UPDATE SET stale_block_at = excluded.stale_block_at`,
      [this.#aggregateType, [...this.#staleBlocks.keys()], [...this.#staleBlocks.values()].map(Number)],
    );
  }

  async #saveRows(sql: Sql): Promise<void> {
    if (this.#rows.size === 0) return;
    const rows = [...this.#rows.values()];
    await sql.query(
      `INSERT INTO identity.talent_sync_state AS state
         (aggregate_type, external_id, local_id, last_applied_version, last_event_id, last_event_at, last_error, status)
       SELECT $1, external_id, local_id, version, event_id, to_timestamp(event_ms / 1000), error,
         CASE WHEN error IS NULL THEN 'Synced' WHEN error = '${PHONE_CONFLICT}' THEN 'Conflict' ELSE 'DeadLettered' END
       FROM unnest($2::uuid[], $3::uuid[], $4::bigint[], $5::text[], $6::float8[], $7::text[])
         AS given (external_id, local_id, version, event_id, event_ms, error)
       ORDER BY external_id
       ON CONFLICT (aggregate_type, external_id) DO UPDATE SET
         local_id = coalesce(excluded.local_id, state.local_id),
         last_applied_version = coalesce(excluded.last_applied_version, state.last_applied_version),
         last_event_id = coalesce(excluded.last_event_id, state.last_event_id),
         last_event_at = coalesce(excluded.last_event_at, state.last_event_at),
         stale_block_at = CASE WHEN excluded.local_id IS NULL THEN state.stale_block_at END,
         last_error = excluded.last_error, status = excluded.status`,
      [
        this.#aggregateType,
        [...this.#rows.keys()],
        rows.map(({ applied }) => applied?.localId),
        rows.map(({ applied }) => applied?.event.payload.Version),
        rows.map(({ applied }) => applied?.event.messageId),
        rows.map(({ applied }) => applied?.event.time.getTime()),
        rows.map(({ error }) => error),
      ],
    );
  }
}
