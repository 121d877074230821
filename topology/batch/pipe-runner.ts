import { from, lastValueFrom, Subject, tap } from 'rxjs';
import { UsageError } from '../../core/errors.ts';
import { HandlerError } from '../../core/failure.ts';
import { DELIVERY, type Carrier } from '../../operators/delivery.ts';
import { deliveryOf } from '../../operators/stage.ts';
import type { ActivePipeline } from '../config/config.ts';
import { Entry } from './entry.ts';
import type { Item } from './item.ts';

/** A wrong declaration is nobody's event's fault. */
const blame = (error: unknown) =>
  error instanceof HandlerError || (error as Error | undefined)?.name === 'UsageError'
    ? error
    : new HandlerError(error);

/** Sends items through the front of the pipe. Each entry then has an event, a decision, or neither if it was filtered. */
export async function runFront(pipeline: ActivePipeline, items: readonly Item[]): Promise<Entry[]> {
  const entries = items.map((item) => new Entry(item, pipeline));
  const events$ = pipeline.declaration
    .front(from(entries.map((entry) => ({ record: entry.record, [DELIVERY]: entry }))))
    .pipe(tap((event) => (deliveryOf(event).event = event)));
  try {
    await lastValueFrom(events$, { defaultValue: undefined });
  } catch (error) {
    if (!items.every(({ condemned }) => condemned)) throw blame(error);
  }
  return entries;
}

/** Calls `work` with a function that sends one entry through the back of the pipe, to its end. */
export function runBack(pipeline: ActivePipeline, work: (send: (entry: Entry) => void) => void): void {
  const events$ = new Subject<NonNullable<Entry['event']>>();
  let current: Entry | undefined;
  let failure: unknown;
  const misuse = () =>
    new UsageError(
      `In the pipeline of ${pipeline.pipeline}, an operator after the state is loaded delays or cuts off events. Move it before dedupe().`,
    );
  const subscription = pipeline.declaration.back(events$).subscribe({
    // A map at the very end may return anything.
    next: (event: Partial<Carrier> | undefined) => {
      if (!current || (event?.[DELIVERY] ?? current) !== current) failure ??= misuse();
    },
    error: (error: unknown) => (failure ??= blame(error)),
  });
  try {
    work((entry) => {
      if (subscription.closed) throw misuse();
      current = entry;
      if (entry.event) events$.next(entry.event);
      current = undefined;
      if (failure) throw failure;
    });
    events$.complete();
    if (failure || !subscription.closed) throw failure ?? misuse();
  } catch (error) {
    // There is no I/O here, so no outage: a decision of the wrong shape would otherwise pause its partition for ever.
    throw blame(error);
  } finally {
    subscription.unsubscribe();
  }
}
