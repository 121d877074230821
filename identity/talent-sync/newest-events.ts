/**
 * The newest `last_event_at` of each aggregate type. An index on that column would slow every event down, and a scan
 * at every scrape would load a large table. So the table is scanned for a small share of the time only, which for a
 * small one is at every scrape, and in between the rows that this worker wrote last are read by key.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import type { BatchReport, Sql } from '../../index.ts';
import { TALENT_TENANTS } from '../topics.ts';

const REST_PER_SCAN_TIME = 200;
const LONGEST_REST_MS = 15 * 60_000;
/** A scan that takes longer serves the next scrape. */
const SCAN_WAIT_MS = 500;

const APPLIED = new Set(['created', 'updated', 'status-changed', 'no-op']);
const NEWEST = `SELECT aggregate_type AS type, max(last_event_at) AS time
  FROM identity.talent_sync_state WHERE last_event_at IS NOT NULL`;

interface Newest {
  readonly type: string;
  readonly time: Date;
}

export class NewestEvents {
  readonly #sql: Sql;
  /** For each aggregate type, the external id of each partition's last applied event. */
  readonly #lastApplied = { Tenant: new Map<number, string>(), User: new Map<number, string>() };
  #scanned: readonly Newest[] = [];
  #nextScanAt = 0;

  constructor(sql: Sql) {
    this.#sql = sql;
  }

  note({ pipeline, results }: BatchReport): void {
    const ids = this.#lastApplied[pipeline === TALENT_TENANTS ? 'Tenant' : 'User'];
    for (const { outcome, key, record, retried } of results) {
      if (key !== null && APPLIED.has(outcome)) ids.set(retried ? -1 : record.partition, key);
    }
  }

  /** Milliseconds since the Unix epoch, by aggregate type. A type with no applied event is left out. */
  async read(): Promise<Map<string, number>> {
    const { Tenant, User } = this.#lastApplied;
    const recent = await this.#sql.query<Newest>(
      `${NEWEST} AND (aggregate_type = 'Tenant' AND external_id = ANY($1) OR aggregate_type = 'User' AND external_id = ANY($2))
       GROUP BY 1`,
      [[...Tenant.values()], [...User.values()]],
    );
    if (performance.now() >= this.#nextScanAt)
      await Promise.race([this.#scan(), sleep(SCAN_WAIT_MS, undefined, { ref: false })]);
    const times = new Map<string, number>();
    for (const { type, time } of [...this.#scanned, ...recent])
      times.set(type, Math.max(time.getTime(), times.get(type) ?? -Infinity));
    return times;
  }

  async #scan(): Promise<void> {
    const startedAt = performance.now();
    this.#nextScanAt = Infinity;
    try {
      this.#scanned = await this.#sql.query<Newest>(`${NEWEST} GROUP BY 1`);
    } finally {
      const now = performance.now();
      this.#nextScanAt = now + Math.min(LONGEST_REST_MS, (now - startedAt) * REST_PER_SCAN_TIME);
    }
  }
}
