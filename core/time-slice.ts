import { setImmediate } from 'node:timers/promises';

const SLICE_MS = 100;

/** Cuts long work on the one thread into slices, between which heartbeats, probes and other batches get their turn. */
export class TimeSlice {
  #end = performance.now() + SLICE_MS;

  get isOver(): boolean {
    return performance.now() > this.#end;
  }

  async next(): Promise<void> {
    await setImmediate();
    this.#end = performance.now() + SLICE_MS;
  }
}
