import { Delivery } from '../../operators/delivery.ts';
import type { Partition } from '../partition.ts';

/** The records that one batch takes from its partitions, each partition's in one run. */
export class Batch {
  readonly deliveries: readonly Delivery[];
  readonly #shares: { readonly partition: Partition; unhandled: number }[] = [];

  constructor(candidates: readonly Partition[], limit: number) {
    const deliveries: Delivery[] = [];
    for (const partition of candidates) {
      const records = partition.peek(limit - deliveries.length);
      if (records.length > 0) this.#shares.push({ partition, unhandled: records.length });
      for (const record of records) deliveries.push(new Delivery(partition.pipeline, record));
    }
    this.deliveries = deliveries;
  }

  get partitions(): Partition[] {
    return this.#shares.map(({ partition }) => partition);
  }

  /** Lets the partitions drop the next `count` deliveries, and commit past them. */
  release(count: number): void {
    for (const share of this.#shares) {
      const own = Math.min(count, share.unhandled);
      if (own > 0) share.partition.release(own);
      share.unhandled -= own;
      count -= own;
    }
  }

  isUnfinished(partition: Partition): boolean {
    return this.#shares.some((share) => share.partition === partition && share.unhandled > 0);
  }
}
