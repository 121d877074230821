import { defer, EMPTY, Subject, type Observable } from 'rxjs';
import { UsageError } from '../core/errors.ts';
import type { StreamEvent } from '../core/event.ts';
import type { Incoming, Traced } from '../operators/delivery.ts';
import { listenToStages, STAGE_ORDER, type Stage } from '../operators/stage.ts';
import type { State } from '../state/state.ts';

type Element = Traced<StreamEvent>;

/**
 * A declared pipe, cut in two before the first operator that needs I/O. A batch passes `front` whole, then its state
 * is loaded, and then its events pass `back` one at a time. Subscribe to what either returns at once.
 */
export interface Pipeline {
  readonly topic: string;
  readonly state: State<unknown, unknown>;
  readonly stages: readonly Stage[];
  front(records$: Observable<Incoming>): Observable<Element>;
  back(events$: Observable<Element>): Observable<Element>;
}

/**
 * Declares what happens to a topic's records: `decode`, `dedupe`, `versionGuard`, `apply` and `fanOut`, in this order,
 * of which `decode` and `apply` are required. Plain RxJS operators may stand between them. Only those directly
 * after `decode` may be asynchronous.
 */
export function pipeline<View, Change, Event extends StreamEvent>(
  topic: string,
  { state }: { readonly state: State<View, Change, Event> },
  declare: (records$: Observable<Incoming<View, Change>>) => Observable<NoInfer<Event>>,
): Pipeline {
  if (typeof state?.load !== 'function')
    throw new UsageError(`The pipeline of ${topic} needs { state }: a table(), or an object with load().`);
  const stages: Stage[] = [];
  let input$: Observable<unknown> = EMPTY;
  let front$: Observable<unknown> | undefined;
  // Both halves start here, and read whichever input was set just before they were subscribed to.
  const entrance = <Given>() => defer(() => input$ as Observable<Given>);

  const back$ = listenToStages(
    <Given>(stage: Stage, source: Observable<Given>) => {
      stages.push(stage);
      if (stage.name === 'decode' || front$) return source;
      front$ = source;
      return entrance<Given>();
    },
    () => declare(entrance()),
  );
  checkOrder(topic, stages);

  const feeding = (half$: Observable<unknown> | undefined) => (given$: Observable<unknown>) =>
    defer(() => {
      input$ = given$;
      return half$ as Observable<Element>;
    });
  const declared = {
    topic,
    state: state as State<unknown, unknown>,
    stages,
    front: feeding(front$),
    back: feeding(back$),
  };
  checkConnected(declared);
  return declared;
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

/** A pipe that is built but not returned would skip every event in silence. */
function checkConnected(declared: Pipeline): void {
  for (const half of ['front', 'back'] as const) {
    const probe$ = new Subject<never>();
    const subscription = declared[half](probe$).subscribe({ error: () => {} });
    const connected = probe$.observed;
    subscription.unsubscribe();
    if (!connected) throw new UsageError(`The pipeline of ${declared.topic} must return records$.pipe(…).`);
  }
}
