import { recordBytes, type Records, type StreamRecord } from '../../core/record.ts';

/** What a record costs in memory beyond its bytes once it is unpacked, roughly. */
const RECORD_OVERHEAD_BYTES = 512;

/** Records in the order of their coming. They are unpacked only when they are looked at. */
export class RecordQueue {
  length = 0;
  /** With their overhead. A run that is partly gone counts by the share that is left. */
  bytes = 0;
  readonly #runs: { readonly records: Records; dropped: number; bytes: number }[] = [];

  push(records: Records): void {
    if (records.length === 0) return;
    const own = records.bytes ?? records.slice().reduce((sum, record) => sum + recordBytes(record), 0);
    const bytes = own + records.length * RECORD_OVERHEAD_BYTES;
    this.#runs.push({ records, dropped: 0, bytes });
    this.length += records.length;
    this.bytes += bytes;
  }

  slice(from: number, to: number): StreamRecord[] {
    const found: StreamRecord[] = [];
    let passed = 0;
    for (const { records, dropped } of this.#runs) {
      if (passed >= to) break;
      const [first, end] = [dropped + Math.max(0, from - passed), dropped + to - passed];
      for (const record of records.view?.(first, end) ?? records.slice(first, end)) found.push(record);
      passed += records.length - dropped;
    }
    return found;
  }

  /** Forgets the first `count`. */
  drop(count: number): void {
    this.length -= count;
    let ended = 0;
    for (const run of this.#runs) {
      const left = run.records.length - run.dropped;
      const taken = Math.min(count, left);
      const freed = Math.round((run.bytes * taken) / left);
      run.dropped += taken;
      run.bytes -= freed;
      this.bytes -= freed;
      count -= taken;
      if (taken < left) break;
      ended++;
    }
    this.#runs.splice(0, ended);
  }
}
