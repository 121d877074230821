import type { Database } from '../core/database.ts';
import { UsageError } from '../core/errors.ts';
import { outboxTopics } from '../state/outbox.ts';
import { RelayLease } from '../state/relay-lease.ts';
import type { Publisher } from './publisher.ts';
import { sendOutbox } from './send-outbox.ts';

const LEASE_MS = 60_000;

/** Takes the outbox of a database that no worker relays, to send it somewhere other than Kafka. */
export class OutboxExport {
  readonly #database: Database;
  readonly #lease: RelayLease;

  private constructor(database: Database, lease: RelayLease) {
    this.#database = database;
    this.#lease = lease;
  }

  /** Refuses where it would take events that are meant for Kafka. */
  static async claim(database: Database): Promise<OutboxExport> {
    const lease = new RelayLease(database, LEASE_MS);
    if (!(await lease.hold())) throw new UsageError('A worker is relaying this outbox: stop it, or leave out --out.');
    if ((await outboxTopics(database)).length > 0) {
      await lease.release();
      throw new UsageError('The outbox already holds unsent events: let a worker send them, or leave out --out.');
    }
    return new OutboxExport(database, lease);
  }

  /** Sends all that the outbox holds now. Call it at least once a minute. */
  async flush(publisher: Publisher): Promise<void> {
    const hold = async () => {
      if (await this.#lease.hold()) return true;
      throw new Error('A worker has taken over the outbox, and sends the rest to Kafka');
    };
    await hold();
    for (const topic of await outboxTopics(this.#database)) await sendOutbox(this.#database, publisher, topic, hold);
  }

  release(): Promise<void> {
    return this.#lease.release();
  }
}
