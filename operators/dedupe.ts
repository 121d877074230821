import type { MonoTypeOperatorFunction } from 'rxjs';
import type { StreamEvent } from '../core/event.ts';
import { isTimerRecord } from '../core/record.ts';
import { stage, type StateTypes } from './stage.ts';

/**
 * Lets each event through once per topology, by its `MessageId` unless `keyOf` says otherwise. The batch gathers
 * here, while Redis and then the Postgres inbox are asked about all its keys at once. Each firing of a timer is an
 * event of its own, and `keyOf` is not asked.
 */
export function dedupe<Event extends StreamEvent & StateTypes>(
  keyOf: (event: NoInfer<Event>) => string = (event) => event.messageId,
): MonoTypeOperatorFunction<Event> {
  return stage({ name: 'dedupe' }, (event: Event, delivery) => {
    delivery.dedupeKey = isTimerRecord(delivery.record) ? event.messageId : keyOf(event);
    const quoted = delivery.metadata?.quotedMessageId;
    if (quoted !== undefined) delivery.formerDedupeKey = keyOf({ ...event, messageId: quoted });
    return event;
  });
}
