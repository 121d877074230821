import type { MonoTypeOperatorFunction } from 'rxjs';
import { digest } from '../core/digest.ts';
import type { StreamEvent } from '../core/event.ts';
import { isTimerRecord, type StreamRecord } from '../core/record.ts';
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
    const { record, metadata } = delivery;
    const key = isTimerRecord(record) ? event.messageId : keyOf(event);
    const isPosition = metadata?.idIsPosition && key.includes(metadata.messageId!);
    delivery.dedupeKey = isPosition ? `${key} ${contentOf(record)}` : key;
    const quoted = metadata?.quotedMessageId;
    if (quoted !== undefined) delivery.formerDedupeKey = keyOf({ ...event, messageId: quoted });
    return event;
  });
}

/** A position can come to hold another record: after an unclean leader election, or in a second dump. */
function contentOf({ timestamp, key, value }: StreamRecord): string {
  return `${timestamp} ${key && digest(key)} ${value && digest(value)}`;
}
