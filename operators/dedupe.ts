import { pipe, type MonoTypeOperatorFunction } from 'rxjs';
import type { StreamEvent } from '../core/event.ts';
import type { Traced } from './delivery.ts';
import { announce, step } from './stage.ts';

/**
 * Lets each event through once per topology, by its `MessageId` unless `keyOf` says otherwise. The batch gathers
 * here, while Redis and then the Postgres inbox are asked about all its keys at once.
 */
export function dedupe<Event extends Traced<StreamEvent>>(
  keyOf: (event: NoInfer<Event>) => string = (event) => event.messageId,
): MonoTypeOperatorFunction<Event> {
  return pipe(
    step((event: Event, delivery) => {
      delivery.dedupeKey = keyOf(event);
      return event;
    }),
    announce({ name: 'dedupe' }),
  );
}
