import { randomUUID } from 'node:crypto';
import { pause } from '../../core/backoff.ts';
import type { Sql } from '../../core/postgres/database.ts';
import { PERIOD, type Turn } from '../../kafka/produce/sequences.ts';

const EXPIRY = `now() + $2 * interval '1 millisecond'`;
const TICK = `greatest($3::bigint, floor(extract(epoch FROM now())))`;
/** Changes when the database is restarted, failed over or restored. */
const ORIGIN = `(
  SELECT concat_ws('.', extract(epoch FROM pg_postmaster_start_time()), oid, pg_relation_filenode('pin_stream.relay_lease'))
  FROM pg_database WHERE datname = current_database()
)`;

const RENEW = `UPDATE pin_stream.relay_lease SET expires_at = ${EXPIRY}, tick = greatest(tick, ${TICK}), origin = ${ORIGIN}
  WHERE owner = $1 AND expires_at > now() RETURNING tick::float8`;

/** A row from another origin may hide turns, so every period since its tick counts as abandoned. */
const TAKE = `INSERT INTO pin_stream.relay_lease AS lease (owner, expires_at, tick, origin)
  SELECT $1::uuid, ${EXPIRY}, ${TICK}, ${ORIGIN}
  WHERE NOT EXISTS (SELECT FROM pin_stream.relay_lease WHERE owner <> $1 AND expires_at > now())
  ON CONFLICT (only_row) DO UPDATE
  SET owner = excluded.owner, expires_at = excluded.expires_at, tick = greatest(lease.tick + 1, excluded.tick),
    origin = excluded.origin, abandoned = ARRAY(
      SELECT period FROM generate_series(excluded.tick / ${PERIOD} - 1, greatest(lease.tick + 1, excluded.tick) / ${PERIOD}) AS period
      WHERE period = ANY(lease.abandoned) OR period = lease.tick / ${PERIOD} AND lease.expires_at > 'epoch'
        OR period >= lease.tick / ${PERIOD} AND lease.origin IS DISTINCT FROM excluded.origin
      ORDER BY period
    )
  WHERE lease.owner = $1 OR lease.expires_at <= now()
  RETURNING tick::float8, (SELECT id::text FROM pin_stream.database_id) AS "databaseId", abandoned::integer[]`;

const RELEASE = `UPDATE pin_stream.relay_lease SET expires_at = CASE WHEN $2 THEN 'epoch' ELSE now() END WHERE owner = $1`;

/** The turn at the relay. It expires by the server's clock, so a frozen owner loses it. */
export class RelayLease {
  /** A lease that has expired is a new turn even if nobody else seems to have held it: a restore may hide that. */
  turn: Turn | undefined;
  readonly #owner = randomUUID();
  readonly #sql: Sql;
  readonly #duration: number;
  #askedAt = -Infinity;
  #asking: Promise<void> | undefined;
  #tick = 0;

  constructor(sql: Sql, duration: number) {
    this.#sql = sql;
    this.#duration = duration;
  }

  /** Milliseconds after which `hold` asks the server again. */
  get renewal(): number {
    return this.#duration / (this.turn ? 3 : 10);
  }

  /** Milliseconds within which every other worker finds a released lease free. */
  get handover(): number {
    return this.#duration / 3;
  }

  /** Whether this process may relay now. Cheap to call often: it asks the server a few times per lease. */
  async hold(): Promise<boolean> {
    if (performance.now() - this.#askedAt >= this.renewal) await this.#ask(this.#tick);
    return this.turn !== undefined;
  }

  /** `isSettled`: no batch of this turn can still reach a broker. */
  async release(isSettled: boolean): Promise<void> {
    await this.#asking;
    if (!this.turn) return;
    this.turn = undefined;
    await this.#sql.query(RELEASE, [this.#owner, isSettled]);
  }

  #ask(leastTick: number): Promise<void> {
    return (this.#asking ??= this.#renewOrTake(leastTick).finally(() => (this.#asking = undefined)));
  }

  async #renewOrTake(leastTick: number): Promise<void> {
    const now = performance.now();
    const [renewed] = this.turn
      ? await this.#sql.query<{ tick: number }>(RENEW, [this.#owner, this.#duration, leastTick])
      : [];
    if (renewed) this.#tick = renewed.tick;
    else await this.#take();
    this.#askedAt = now;
  }

  async #take(): Promise<void> {
    this.turn = undefined;
    const [taken] = await this.#sql.query<Omit<Turn, 'tick'> & { tick: number }>(TAKE, [
      this.#owner,
      this.#duration,
      this.#tick + 1,
    ]);
    if (!taken) return;
    this.#tick = taken.tick;
    const turn: Turn = { ...taken, tick: (spent) => this.#tickOf(turn, spent) };
    this.turn = turn;
  }

  async #tickOf(turn: Turn, spent: number): Promise<number> {
    if (this.turn === turn) await this.hold();
    while (this.turn === turn && this.#tick <= spent) {
      // Ticks must not run ahead of the clock, which is all that a restore leaves of them.
      await pause(Math.max(0, this.#askedAt + 1000 - performance.now()));
      if (this.turn === turn && this.#tick <= spent) await this.#ask(spent + 1);
    }
    if (this.turn !== turn) throw new Error('The turn at the relay is over');
    return this.#tick;
  }
}
