import type { Observable } from 'rxjs';
import { UsageError } from '../core/errors.ts';
import type { StreamEvent } from '../core/event.ts';
import type { Delivery } from '../operators/delivery.ts';
import type { Incoming, Stage } from '../operators/stage.ts';
import type { State } from '../state/state.ts';
import { Pipe, type DeclarePipe } from './pipe.ts';

export interface Pipeline {
  readonly topic: string;
  readonly state: State<unknown, unknown>;
  readonly stages: readonly Stage[];
  /**
   * Takes deliveries as far as they get without state: each then has an event, a decision, or neither if filtered. An
   * outage rejects, and leaves some unprepared. So may waiting past the time `until`, by `performance.now()`.
   */
  prepare(deliveries: readonly Delivery[], until?: number): Promise<void>;
}

/**
 * Declares what happens to a topic's records: `decode`, `enrich`, `dedupe`, `versionGuard`, `apply` and `fanOut`, in this order,
 * of which `decode` and `apply` are required. Plain RxJS operators may stand between them, and see each record as a
 * stream of its own. Only those directly after `decode` or `enrich` may be asynchronous; `declare` is then called again for each
 * further batch in flight, so that batches share nothing.
 */
export function pipeline<View, Change, Event extends StreamEvent>(
  topic: string,
  { state }: { readonly state: State<View, Change, Event> },
  declare: (records$: Observable<Incoming<View, Change>>) => Observable<NoInfer<Event>>,
): Pipeline {
  if (typeof state?.load !== 'function')
    throw new UsageError(`The pipeline of ${topic} needs { state }: a table(), or an object with load().`);
  const pipes: Pipe[] = [];
  const addPipe = () => {
    const pipe = new Pipe(topic, declare as DeclarePipe);
    pipes.push(pipe);
    return pipe;
  };
  return {
    topic,
    state: state as State<unknown, unknown>,
    stages: addPipe().stages,
    prepare: (deliveries, until = Infinity) =>
      (pipes.find(({ busy }) => !busy) ?? addPipe()).prepare(deliveries, until),
  };
}
