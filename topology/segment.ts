import { defer, isObservable, EMPTY, NEVER, of, take, type Observable } from 'rxjs';
import { isUsageError, UsageError } from '../core/errors.ts';
import type { Stage } from '../operators/stage.ts';

/** What a subscription has emitted, and how it ended once it has. */
interface Run {
  readonly emitted: unknown[];
  end?: { readonly error: unknown } | 'complete';
}

/**
 * The user's own operators between two of the engine's. Each record is a stream of its own to them: one subscription,
 * one element, and then the end. So no operator can tell a record's neighbours, and `retry` gets the same record again.
 */
export class Segment {
  readonly start$: Observable<unknown> = defer(() => {
    if (!this.#input$) throw this.#misuse('has a branch that leads around one of its stages');
    this.#isRead = true;
    return this.#input$;
  });
  readonly #topic: string;
  readonly #follows: Stage['name'] | undefined;
  #end$ = this.start$;
  #input$: Observable<unknown> | undefined;
  #isRead = false;
  /** Resolves when the record that is inside has come out. */
  #occupied: Promise<void> | undefined;

  constructor(topic: string, follows: Stage['name'] | undefined) {
    this.#topic = topic;
    this.#follows = follows;
  }

  get hasOperators(): boolean {
    return this.#end$ !== this.start$;
  }

  /** Later operators run while rows are locked, and each event must see what the one before it left. */
  get mayWait(): boolean {
    return this.#follows === undefined || this.#follows === 'decode' || this.#follows === 'enrich';
  }

  get busy(): boolean {
    return this.#occupied !== undefined;
  }

  endAt(end$: Observable<unknown>): void {
    if (end$ === this.start$) return;
    // Two elements are enough to refuse a record, and `repeat` would never stop.
    this.#end$ = isObservable(end$) ? end$.pipe(take(2)) : EMPTY;
    // Twice, since an operator such as `shareReplay` reads its source only the first time.
    for (let probes = 0; probes < 2; probes++) this.#subscribe(NEVER, { emitted: [] })();
  }

  /**
   * The element that comes out, or nothing if it was filtered; a promise of that if an operator has to wait. One record
   * at a time. An error may be a passing one, so the record gets a second try.
   */
  run(element: unknown, triesLeft = 2): unknown {
    if (this.#occupied) return this.#occupied.then(() => this.run(element, triesLeft));
    const run: Run = { emitted: [] };
    let onEnd = () => {};
    const unsubscribe = this.#subscribe(of(element), run, () => onEnd());
    const finish = () => {
      unsubscribe();
      this.#occupied = undefined;
      return run.end !== 'complete' && triesLeft > 1 && !isUsageError(run.end?.error)
        ? this.run(element, triesLeft - 1)
        : this.#resultOf(run);
    };
    return run.end ? finish() : (this.#occupied = new Promise<void>((resolve) => (onEnd = resolve))).then(finish);
  }

  /** The same where no operator may wait. At the end of the pipe, it may emit anything. */
  runAtOnce(element: unknown, isLast: boolean): unknown {
    const run: Run = { emitted: [] };
    this.#subscribe(of(element), run)();
    if (!run.end) throw this.#misuse('has an operator that delays events. Move it before dedupe()');
    return isLast && run.end === 'complete' ? (run.emitted.length > 0 ? element : undefined) : this.#resultOf(run);
  }

  /** Returns the function that ends the subscription. */
  #subscribe(input$: Observable<unknown>, run: Run, onEnd?: () => void): () => void {
    [this.#input$, this.#isRead] = [input$, false];
    const end = (how: Run['end']) => {
      run.end = how;
      onEnd?.();
    };
    const subscription = this.#end$.subscribe({
      next: (element) => run.emitted.push(element),
      error: (error: unknown) => end({ error }),
      complete: () => end('complete'),
    });
    const unsubscribe = () => {
      subscription.unsubscribe();
      this.#input$ = undefined;
    };
    if (this.#isRead) return unsubscribe;
    unsubscribe();
    throw this.#misuse('must return records$.pipe(…), with no operator that shares or ignores its source');
  }

  #resultOf({ emitted, end }: Run): unknown {
    if (typeof end === 'object') throw end.error;
    if (emitted.length > 1) throw new Error('An operator turned one record into several events, and a pipe takes one');
    const [element] = emitted;
    if (emitted.length === 0 || (this.#follows ? 'messageId' : 'record') in Object(element)) return element;
    throw this.#misuse('has an operator that replaces the event: return { ...event, yourFields }');
  }

  #misuse(fault: string): UsageError {
    const place = this.#follows ? `after ${this.#follows}()` : 'before decode()';
    return new UsageError(`The pipeline of ${this.#topic} ${fault}. Look ${place}.`);
  }
}
