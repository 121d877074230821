import type { StreamRecord } from '../../core/record.ts';
import type { WaitingEvent } from '../../state/waiting.ts';

/** One thing for a batch to handle: a record from a partition, a waiting event, or a dead letter sent in again. */
export interface Item {
  readonly record: StreamRecord;
  /** Its row among the waiting events. If the row is gone when the batch looks, so is the item. */
  readonly waiting?: Pick<WaitingEvent, 'id' | 'key'>;
  /** A dead letter that is sent in again. */
  readonly resubmitted?: boolean;
  /** It has failed on its own, and is dead-lettered without being applied. */
  readonly condemned?: { readonly reject: string; readonly reason: string };
}
