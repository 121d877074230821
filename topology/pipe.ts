import type { Observable } from 'rxjs';
import { isUsageError, UsageError } from '../core/errors.ts';
import type { StreamEvent } from '../core/event.ts';
import { HandlerError, OutageError } from '../core/failure.ts';
import type { Delivery, Step } from '../operators/delivery.ts';
import { listenToStages, STAGE_ORDER, type Stage } from '../operators/stage.ts';
import { Segment } from './segment.ts';

export type DeclarePipe = (records$: Observable<unknown>) => Observable<unknown>;

const STATELESS: readonly Stage['name'][] = ['decode', 'dedupe'];

/** A declared pipe as a list of steps: the engine's stages, and the user's own operators between them. */
export class Pipe {
  readonly stages: Stage[] = [];
  /** A batch is waiting for one of its operators, so no other batch may enter. */
  busy = false;
  readonly #beforeState: Step[] = [];
  readonly #afterState: Step[] = [];

  constructor(topic: string, declare: DeclarePipe) {
    const segments = [new Segment(topic, undefined)];
    const parts: { source$: Observable<unknown>; step?: Step }[] = [];
    const end$ = listenToStages(
      (stage, step, source$) => {
        this.stages.push(stage);
        parts.push({ source$, step });
        segments.push(new Segment(topic, stage.name));
        return segments.at(-1)!.start$;
      },
      () => declare(segments[0]!.start$),
    );
    checkOrder(topic, this.stages);
    parts.push({ source$: end$ });

    for (const [index, segment] of segments.entries()) {
      const [stage, { source$, step }] = [this.stages[index], parts[index]!];
      segment.endAt(source$);
      if (segment.hasOperators && segment.mayWait) this.#beforeState.push((element) => segment.run(element));
      else if (segment.hasOperators) this.#afterState.push((element) => segment.runAtOnce(element, !stage));
      if (stage && step) (STATELESS.includes(stage.name) ? this.#beforeState : this.#afterState).push(step);
    }
  }

  /** Runs the steps that need no state, on one record after another. An outage leaves the rest unprepared. */
  async prepare(deliveries: readonly Delivery[]): Promise<void> {
    this.busy = true;
    try {
      for (const delivery of deliveries) {
        try {
          let element: unknown = { record: delivery.record };
          for (const step of this.#beforeState) {
            element = step(element, delivery);
            if (element instanceof Promise) element = await element;
            if (element === undefined) break;
          }
          delivery.event = element as StreamEvent | undefined;
          delivery.remainingSteps = this.#afterState;
        } catch (error) {
          if (error instanceof OutageError) throw error;
          deadLetter(delivery, error);
        }
        delivery.isPrepared = true;
      }
    } finally {
      this.busy = false;
    }
  }
}

/** Runs the rest of a prepared event's pipe against `view`. An event that does not reach the end publishes nothing. */
export function runWithState(delivery: Delivery, view: unknown): void {
  delivery.clearTry();
  delivery.view = view;
  let element: unknown = delivery.event;
  try {
    for (const step of delivery.remainingSteps) if ((element = step(element, delivery)) === undefined) break;
  } catch (error) {
    return deadLetter(delivery, error);
  }
  if (element === undefined) delivery.outgoing = [];
}

/** A throw harms its own record alone. A wrong declaration is no record's fault. */
function deadLetter(delivery: Delivery, error: unknown): void {
  if (isUsageError(error)) throw error;
  delivery.decision = delivery.rejectionFor('HANDLER_FAILED', new HandlerError(error));
}

function checkOrder(topic: string, stages: readonly Stage[]): void {
  const names = stages.map(({ name }) => name);
  const refuse = (fault: string) =>
    new UsageError(`The pipeline of ${topic} ${fault}. The order is ${STAGE_ORDER.join(', ')}.`);
  names.reduce((before, name) => {
    if (name === before) throw refuse(`has ${name}() twice`);
    if (STAGE_ORDER.indexOf(name) < STAGE_ORDER.indexOf(before as Stage['name']))
      throw refuse(`has ${name}() after ${before}()`);
    return name;
  }, '');
  const missing = (['decode', 'apply'] as const).find((name) => !names.includes(name));
  if (missing) throw refuse(`has no ${missing}()`);
  if (names.includes('versionGuard') && !stages[0]?.versioned)
    throw new UsageError(`In the pipeline of ${topic}, versionGuard() needs a version: pass { version } to decode().`);
}
