/**
 * Moves the outbox to a publisher. The holder of the lease sends each topic from its oldest row, one page at a time, and
 * deletes a page once it is acknowledged. A page is sent only in the turn in which it was read, and Kafka refuses it
 * behind what a later turn has sent (see sequences.ts), so a key's last record is its newest.
 * Each topic has its own loop: one that fails holds up no other. The fault may be this worker's own, a wrong
 * password or a cut network, so one that gets no answer gives up its turn.
 */
import { backoffDelay, pause } from '../core/backoff.ts';
import type { Database } from '../core/postgres/database.ts';
import { describeError } from '../core/describe-error.ts';
import { retryUntilDone, type RetryOptions } from '../core/repeat.ts';
import { kafkaPace } from '../kafka/client/retry-pace.ts';
import { takeCheckpoint, type Checkpoint } from '../state/positions/checkpoints.ts';
import { outboxTopics } from '../state/outbox/outbox.ts';
import { RelayLease } from '../state/outbox/relay-lease.ts';
import { isRefusal } from './kafka-publisher.ts';
import type { Publisher } from './publisher.ts';
import { sendOutbox } from './send-outbox.ts';

/** Other workers' rows are found by polling, which slows from the first pace to the second while the outbox is quiet. */
const BUSY_POLL_MS = 25;
const QUIET_POLL_MS = 500;
const SLOWING = 1.15;
/** A topic's loop finds its own new rows, so while loops run, other topics are looked for only this often. */
const SENDING_POLL_MS = 100;
/** A lasting failure is logged once in this many tries. */
const LOGGED_EVERY = 30;

export class Relay {
  /** Why a topic's last send failed, until one succeeds. */
  readonly failures = new Map<string, string>();
  readonly #database: Database;
  readonly #publisher: Publisher;
  readonly #retryOptions: RetryOptions;
  readonly #lease: RelayLease;
  readonly #sending = new Map<string, Promise<void>>();
  #nudge = new AbortController();
  #loopEnded = new AbortController();
  #pollIn = BUSY_POLL_MS;
  #owner = false;
  #checkpoint: Promise<Checkpoint | undefined> = Promise.resolve(undefined);
  /** Called after each checkpoint, before its events are sent. */
  onCheckpoint = async (): Promise<void> => {};
  /** Pending while this process leaves the turn to others. */
  #standingAside: Promise<void> | undefined;

  constructor(database: Database, publisher: Publisher, lease: number, retryOptions: RetryOptions) {
    this.#database = database;
    this.#publisher = publisher;
    this.#retryOptions = retryOptions;
    this.#lease = new RelayLease(database, lease);
  }

  /** Whether this process has the turn. */
  get owner(): boolean {
    return this.#owner;
  }

  /** Rows have just been committed. */
  nudge(): void {
    this.#nudge.abort(null);
  }

  /** Relays until the signal aborts, then sends a last page of each topic and hands the turn over. */
  async run(): Promise<void> {
    const { signal } = this.#retryOptions;
    signal.addEventListener('abort', () => this.nudge());
    while (!signal.aborted) {
      if (this.#nudge.signal.aborted) this.#nudge = new AbortController();
      if (this.#loopEnded.signal.aborted) this.#loopEnded = new AbortController();
      await retryUntilDone('read the outbox', this.#retryOptions, () => this.#startSending());
      const restUntil = performance.now() + Math.min(SENDING_POLL_MS, this.#lease.renewal);
      await pause(Math.min(this.#pollIn, this.#lease.renewal), this.#nudge.signal);
      if (this.#sending.size > 0) await pause(Math.max(0, restUntil - performance.now()), this.#loopEnded.signal);
      this.#pollIn = Math.min(QUIET_POLL_MS, this.#pollIn * SLOWING);
    }
    try {
      await Promise.all(this.#sending.values());
      if (this.failures.size === 0) await this.#startSending();
      await Promise.all(this.#sending.values());
      await this.#lease.release(this.failures.size === 0);
    } catch (err) {
      this.#retryOptions.logger.warn({ err }, 'cannot hand over the relay; its lease will expire');
    }
  }

  async #holdTurn(): Promise<boolean> {
    return !this.#standingAside && this.#lease.hold();
  }

  async #standAside(milliseconds: number): Promise<void> {
    this.#owner = false;
    // A lease that cannot be released expires.
    await this.#lease.release(false).catch(() => {});
    await pause(Math.max(milliseconds, this.#lease.handover), this.#retryOptions.signal);
    this.#standingAside = undefined;
  }

  /** One at a time, since the topics' loops share one count. */
  async #takeCheckpoint(): Promise<void> {
    const taken = this.#checkpoint.then((last) => this.#database.transaction((sql) => takeCheckpoint(sql, last)));
    const before = this.#checkpoint;
    this.#checkpoint = taken.catch(() => before);
    await taken;
    await this.onCheckpoint();
  }

  async #startSending(): Promise<void> {
    this.#owner = await this.#holdTurn();
    if (!this.#owner) return;
    for (const topic of await outboxTopics(this.#database)) {
      if (this.#sending.has(topic)) continue;
      const sent = this.#send(topic).finally(() => {
        this.#sending.delete(topic);
        this.#loopEnded.abort(null);
        // A row that committed during the last read found this loop still running.
        this.nudge();
      });
      this.#sending.set(topic, sent);
    }
  }

  async #send(topic: string): Promise<void> {
    const { logger, signal } = this.#retryOptions;
    const backoff = kafkaPace(this.#retryOptions.backoff);
    const goOn = async () => !signal.aborted && (await this.#holdTurn());
    for (let failures = 1; ; failures++) {
      const { turn } = this.#lease;
      if (!turn) break;
      const onSent = async () => {
        this.failures.delete(topic);
        this.#pollIn = BUSY_POLL_MS;
        return (await goOn()) && this.#lease.turn === turn;
      };
      try {
        const checkpoint = () => this.#takeCheckpoint();
        await sendOutbox(this.#database, this.#publisher, topic, onSent, { turn, checkpoint });
        break;
      } catch (err) {
        if (!this.#standingAside && this.#lease.turn !== turn) {
          logger.warn({ topic, err }, 'lost the turn at the relay while sending');
          break;
        }
        if (!this.failures.has(topic)) failures = 1;
        const [before, cause] = [this.failures.get(topic), describeError(err)];
        this.failures.set(topic, cause);
        const retryInMs = backoffDelay(backoff, failures);
        const isNews = cause !== before || retryInMs < backoff.max;
        if (isNews || failures % LOGGED_EVERY === 0) logger.error({ topic, err, retryInMs }, 'cannot relay the outbox');
        if (failures > 1 && !isRefusal(err)) this.#standingAside ??= this.#standAside(retryInMs);
        await pause(retryInMs, signal);
        await this.#standingAside;
        if (signal.aborted) return;
        if (!(await goOn().catch(() => false))) break;
      }
    }
    this.failures.delete(topic);
  }
}
