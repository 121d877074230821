import { hash, Random } from '../../identity/samples/random.ts';
import { USERS } from '../../identity/topics.ts';
import type { ScratchDatabase } from '../support/database.ts';
import type { Deployment } from '../support/deployment.ts';
import { ADMIN_HEADERS, type Crew } from './crew.ts';
import type { Change } from './history.ts';
import { whileProgressing } from './progress.ts';
import type { Restores } from './restores.ts';

const CHANGES_AT_ONCE = 6;

/** As the manual gives it to other writers. */
const BLOCK = `WITH blocked AS (
    UPDATE identity.users SET status = 'Blocked', block_reason = 'AdminDecision', blocked_at = now(), version = version + 1
    WHERE id = :id AND (status IN ('Invited', 'Active') OR status = 'Blocked' AND block_reason = 'TalentBlocked')
    RETURNING *
  )
  SELECT pin_stream.publish(:topic, id::text, 'pin.identity.user-blocked', 'User',
    json_build_object('UserId', id, 'CompanyId', company_id, 'Reason', block_reason, 'Version', version,
      'BlockedAt', to_char(blocked_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"'))
  ) FROM blocked;
  UPDATE identity.refresh_sessions SET status = 'Revoked', revoke_reason = 'AdminBlock', revoked_at = now()
  WHERE user_id = :id AND status = 'Active'`;

/** Blocks and unblocks users through the admin API, and blocks some by SQL. No input brings a block back that a restore has lost. */
export class Operator {
  readonly userIds: string[];
  readonly changes: Change[] = [];
  readonly #random: Random;
  readonly #crew: Crew;
  readonly #db: ScratchDatabase;
  readonly #topic: string;
  readonly #restores: Restores;
  #working = Promise.resolve();

  constructor(seed: number, userIds: string[], crew: Crew, { db, topic }: Deployment, restores: Restores) {
    this.userIds = userIds;
    this.#random = new Random(hash(seed, 204));
    this.#crew = crew;
    this.#db = db;
    this.#topic = topic(USERS);
    this.#restores = restores;
  }

  /** Makes a few changes in the background, one after another. */
  work(): void {
    for (let count = 0; count < CHANGES_AT_ONCE; count++) this.#working = this.#working.then(() => this.#change());
    // `done` reports it.
    this.#working.catch(() => {});
  }

  done(): Promise<void> {
    return this.#working;
  }

  /** Waits until the changes are in Kafka. Before that, a restore would leave no trace of them anywhere. */
  async published(): Promise<void> {
    await this.done();
    const newest = 'SELECT coalesce(max(id), 0) AS id FROM pin_stream.outbox_bundles';
    const [{ id }] = await whileProgressing(this.#db, 'the outbox', () => this.#db.rows(newest));
    const areSent = async () => (await this.#db.count(`pin_stream.outbox_bundles WHERE id <= ${id}`)) === 0;
    await whileProgressing(this.#db, "the operator's events to be sent", areSent);
  }

  async #change(): Promise<void> {
    const userId = this.#random.pick(this.userIds);
    const action =
      this.changes.findLast((change) => change.userId === userId)?.action === 'block' ? 'unblock' : 'block';
    const reason = this.#random.pick(['AdminDecision', 'CareIntervention']);
    const request = {
      method: 'POST',
      headers: ADMIN_HEADERS,
      body: JSON.stringify(action === 'block' ? { reason } : {}),
    };
    // No timeout: a frozen worker would carry out an abandoned request later, out of turn.
    const ask = async () => {
      if (action === 'block' && reason === 'AdminDecision' && !this.#restores.isUnderWay)
        return this.#db
          .rows(BLOCK.replaceAll(':id', `'${userId}'`).replace(':topic', `'${this.#topic}'`))
          .then(() => true);
      const answer = await fetch(`${this.#crew.healthy[0]?.url}/api/admin/v1/users/${userId}/${action}`, request);
      const text = await answer.text();
      if (!answer.ok) throw new Error(text);
      return true;
    };
    const askedAt = Date.now();
    await whileProgressing(this.#db, `the ${action} of ${userId}`, ask);
    this.changes.push({ userId, action, askedAt, doneAt: Date.now() });
  }
}
