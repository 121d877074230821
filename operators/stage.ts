import { filter, map, type Observable, type OperatorFunction } from 'rxjs';
import { UsageError } from '../core/errors.ts';
import { HandlerError } from '../core/failure.ts';
import { DELIVERY, rejectionFor, type Carrier, type Delivery } from './delivery.ts';

/** The operators in the only order that they may have. */
export const STAGE_ORDER = ['decode', 'dedupe', 'versionGuard', 'apply', 'fanOut'] as const;

export interface Stage {
  readonly name: (typeof STAGE_ORDER)[number];
  /** The event types that `decode` knows, or the topics that `fanOut` may publish to. */
  readonly subjects?: readonly string[];
  /** Whether `decode` reads a version. */
  readonly versioned?: boolean;
}

/** Told of each stage while a pipeline is declared. It returns the stream that the stage is to read. */
export type StageListener = <Element>(stage: Stage, source: Observable<Element>) => Observable<Element>;

let listener: StageListener | undefined;

export function listenToStages<Result>(onStage: StageListener, declare: () => Result): Result {
  listener = onStage;
  try {
    return declare();
  } finally {
    listener = undefined;
  }
}

/** Makes a stage known to the pipeline that is being declared. */
export function announce<Element>(stage: Stage): OperatorFunction<Element, Element> {
  return (source) => {
    if (!listener) throw new UsageError(`${stage.name}() belongs directly in the pipe of a pipeline().`);
    return listener(stage, source);
  };
}

/** Runs `work` on each element. Returning nothing ends the event's way, and a throw dead-letters it alone. */
export function step<In extends Carrier, Out>(
  work: (element: In, delivery: Delivery) => Out | undefined,
): OperatorFunction<In, Out> {
  return (source) =>
    source.pipe(
      map((element) => {
        const delivery = deliveryOf(element);
        try {
          return work(element, delivery);
        } catch (error) {
          delivery.decision = rejectionFor('HANDLER_FAILED', new HandlerError(error), delivery.record);
          return undefined;
        }
      }),
      filter((element) => element !== undefined),
    );
}

export function deliveryOf(element: Carrier): Delivery {
  const delivery = (element as Partial<Carrier> | undefined)?.[DELIVERY];
  if (!delivery) throw new UsageError('A map() in the pipeline dropped the event: return { ...event, yourFields }.');
  return delivery;
}
