import { pipe, type OperatorFunction } from 'rxjs';
import type { StreamEvent } from '../core/event.ts';
import type { Decision } from './decision.ts';
import type { ChangeOf, Traced, ViewOf } from './delivery.ts';
import { announce, step } from './stage.ts';

/** An event after `apply`, with the domain events that its rule raised. */
export interface Raising<Raised> {
  readonly raised: readonly Raised[];
}

/**
 * Decides each event by a pure rule, which sees the state as the event before it left it. A rule may run again for
 * one event, and only what it returns has any effect.
 */
export function apply<Event extends Traced<StreamEvent>, Raised = never>(
  rule: (event: NoInfer<Event>, state: ViewOf<Event>) => Decision<ChangeOf<Event>, Raised>,
): OperatorFunction<Event, Event & Raising<Raised>> {
  return pipe(
    announce<Event>({ name: 'apply' }),
    step((event, delivery) => {
      const decision = rule(event, delivery.view);
      if (!('outcome' in decision || 'reject' in decision || 'waitFor' in decision)) {
        throw new TypeError('A rule must return { outcome }, { reject } or { waitFor }, and not a promise');
      }
      delivery.decision = decision;
      return 'waitFor' in decision ? undefined : { ...event, raised: decision.events ?? [] };
    }),
  );
}
