import type { Deployment } from '../support/deployment.ts';
import { until } from '../support/until.ts';
import type { Sent } from './history.ts';

const CHUNK = 1500;

/** Produces the stream in the background, in order. A chunk that an outage interrupts is sent again whole. */
export class Feeder {
  /** How many records have been asked for. */
  asked = 0;
  readonly #deployment: Deployment;
  readonly #records: Iterator<Sent>;
  #sending = Promise.resolve();

  constructor(deployment: Deployment, records: Iterator<Sent>) {
    this.#deployment = deployment;
    this.#records = records;
  }

  feedUpTo(total: number): void {
    while (this.asked < total) {
      const length = Math.min(CHUNK, Math.ceil(total - this.asked));
      this.asked += length;
      this.#sending = this.#sending.then(() => this.#send(Array.from({ length }, () => this.#records.next().value)));
      // `sent` reports it.
      this.#sending.catch(() => {});
    }
  }

  sent(): Promise<void> {
    return this.#sending;
  }

  async #send(chunk: Sent[]): Promise<void> {
    const send = () => this.#deployment.produce(chunk).then(() => true);
    await until('Kafka to take the input', send, { timeout: 180_000 });
  }
}
