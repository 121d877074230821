import type { Observable } from 'rxjs';
import { isUsageError, UsageError } from '../core/errors.ts';
import type { StreamEvent } from '../core/event.ts';
import { HandlerError, isOutageError } from '../core/failure.ts';
import { TimeSlice } from '../core/time-slice.ts';
import { copyOf, isTimerRecord } from '../core/record.ts';
import { endIfFailedCall } from '../operators/call-records.ts';
import type { Delivery } from '../operators/delivery.ts';
import { misuse } from '../operators/own-record.ts';
import { listenToStages, STAGE_ORDER, type Stage, type Step } from '../operators/stage.ts';
import type { Trial } from '../operators/trial.ts';
import { Segment } from './segment.ts';

export type DeclarePipe = (records$: Observable<unknown>) => Observable<unknown>;

/** The deliveries that are left unprepared because a service has failed. */
export type Outages = Map<Delivery, Error>;

const STATELESS: readonly Stage['name'][] = ['decode', 'enrich', 'dedupe'];
const FILTERED = { outcome: 'skipped-filtered' };
const NOTHING: readonly never[] = [];

/** A declared pipe as a list of steps: the engine's stages, and the user's own operators between them. */
export class Pipe {
  readonly stages: Stage[] = [];
  readonly #segments: Segment[];
  readonly #publishes: boolean;
  readonly #beforeState: Step[] = [];
  readonly #afterState: Step[] = [];

  constructor(topic: string, declare: DeclarePipe) {
    const segments = (this.#segments = [new Segment(topic, undefined)]);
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
    checkStages(topic, this.stages);
    this.#publishes = this.stages.some(({ name }) => name === 'fanOut');
    parts.push({ source$: end$ });

    for (const [index, segment] of segments.entries()) {
      const [stage, { source$, step }] = [this.stages[index], parts[index]!];
      segment.endAt(source$);
      if (segment.hasOperators && segment.mayWait) this.#beforeState.push((element) => segment.run(element));
      else if (segment.hasOperators) this.#afterState.push((element) => segment.runAtOnce(element, !stage));
      if (stage && step) (STATELESS.includes(stage.name) ? this.#beforeState : this.#afterState).push(step);
    }
  }

  /** Whether one of the user's operators is waiting, so that another batch would have to queue behind it. */
  get busy(): boolean {
    return this.#segments.some(({ busy }) => busy);
  }

  /** Whether preparing a record may wait for something outside. */
  get mayWait(): boolean {
    return (
      this.stages.some(({ name }) => name === 'enrich') ||
      this.#segments.some((each) => each.mayWait && each.hasOperators)
    );
  }

  /** See `Pipeline.decide`. An event that does not reach the pipe's end publishes nothing. */
  decide(delivery: Delivery, view: unknown, ignoresVersion: boolean): Trial {
    const { event, verdict } = delivery;
    const trial: Trial = {
      delivery,
      view,
      reader: this.stages[0]!.reader!,
      ignoresVersion,
      storedVersion: undefined,
      decision: FILTERED,
      byRule: false,
      outgoing: NOTHING,
      timerChanges: NOTHING,
      calls: NOTHING,
    };
    let element: unknown = event;
    try {
      for (const step of this.#afterState) if (element !== undefined) element = step(element, trial);
    } catch (error) {
      if (isUsageError(error) || isOutageError(error)) throw error;
      [element, trial.byRule, trial.decision] = [undefined, false, handlerFailure(delivery, error)];
    }
    if (element === undefined) trial.outgoing = NOTHING;
    if (!this.#publishes && 'events' in trial.decision && trial.decision.events?.length)
      throw misuse(delivery, 'the rule returns events, and there is no fanOut() to publish them');
    if (!verdict) return trial;
    // Of what the rule makes of a salvaged event, only the effects count.
    const effects = trial.byRule && !('waitFor' in trial.decision) ? trial.decision : {};
    return { ...trial, decision: { ...effects, outcome: undefined, ...verdict } as Trial['decision'], byRule: false };
  }

  /** See `Pipeline.prepare`. Records overlap only as far as `enrich` allows. */
  async prepare(deliveries: readonly Delivery[], until: number): Promise<Outages> {
    const width = Math.max(1, ...this.stages.map(({ concurrency = 1 }) => concurrency));
    const failures: Outages = new Map();
    const slice = new TimeSlice();
    let underWay = 0;
    let onEnd = () => {};
    const oneEnds = () => new Promise<void>((resolve) => (onEnd = resolve));
    for (const delivery of deliveries) {
      if (!delivery.isPrepared) endIfFailedCall(delivery);
      if (delivery.isPrepared) continue;
      if (slice.isOver) await slice.next();
      const record = this.#segments[0]!.hasOperators ? copyOf(delivery.record) : delivery.record;
      const rest = this.#advance(delivery, { record }, 0, failures);
      if (rest) {
        underWay++;
        void rest.then(() => {
          underWay--;
          onEnd();
        });
        if (underWay >= width) await oneEnds();
      }
      if (failures.size > 0 || (rest && performance.now() > until)) break;
    }
    while (underWay > 0) await oneEnds();
    for (const error of failures.values()) if (isUsageError(error)) throw error;
    return failures;
  }

  /** Runs the steps from `first` on, and returns a promise only if one of them has to wait. It never throws. */
  #advance(delivery: Delivery, element: unknown, first: number, failures: Outages): Promise<void> | void {
    try {
      for (let index = first; index < this.#beforeState.length && element !== undefined; index++) {
        element = this.#beforeState[index]!(element, delivery);
        if (!(element instanceof Promise)) continue;
        return element.then(
          (next) => this.#advance(delivery, next, index + 1, failures),
          (error: unknown) => fail(delivery, error, failures),
        );
      }
    } catch (error) {
      return fail(delivery, error, failures);
    }
    const [event, { record }] = [element as StreamEvent | undefined, delivery];
    // An operator that gives events another key has given it to the timer's cause already.
    delivery.event = event && isTimerRecord(record) ? { ...event, key: String(record.key) } : event;
    delivery.isPrepared = true;
  }
}

/** A throw harms its own record alone. A wrong declaration or a failed service is no record's fault. */
function fail(delivery: Delivery, error: unknown, failures: Outages): void {
  if (isUsageError(error) || isOutageError(error)) failures.set(delivery, error);
  else delivery.endWith(delivery.verdict ?? handlerFailure(delivery, error));
}

function handlerFailure(delivery: Delivery, error: unknown) {
  return { reject: 'HANDLER_FAILED', reason: delivery.describe(new HandlerError(error)) };
}

function checkStages(topic: string, stages: readonly Stage[]): void {
  const names = stages.map(({ name }) => name);
  const refuse = (fault: string) =>
    new UsageError(`The pipeline of ${topic} ${fault}. The order is ${STAGE_ORDER.join(', ')}.`);
  names.reduce((before, name) => {
    if (name === before && name !== 'enrich') throw refuse(`has ${name}() twice`);
    if (STAGE_ORDER.indexOf(name) < STAGE_ORDER.indexOf(before as Stage['name']))
      throw refuse(`has ${name}() after ${before}()`);
    return name;
  }, '');
  const missing = (['decode', 'apply'] as const).find((name) => !names.includes(name));
  if (missing) throw refuse(`has no ${missing}()`);
  if (names.includes('versionGuard') && !stages[0]?.versioned)
    throw new UsageError(`In the pipeline of ${topic}, versionGuard() needs a version: pass { version } to decode().`);
  const known = stages[0]?.subjects ?? [];
  const unknown = stages[names.indexOf('apply')]?.subjects?.find((type) => known.length > 0 && !known.includes(type));
  if (unknown !== undefined)
    throw new UsageError(`In the pipeline of ${topic}, decode() has no schema for the timer type "${unknown}".`);
}
