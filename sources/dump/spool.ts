import { randomUUID } from 'node:crypto';
import { closeSync, openSync, readSync, unlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { deserialize, serialize } from 'node:v8';
import type { StreamRecord } from '../../core/record.ts';

const RECORDS_PER_PAGE = 200;

/** Keeps records in a temporary file, so that a dump of any size can be read in another order than it is written. */
export class Spool {
  readonly #file: number;
  #size = 0;

  constructor() {
    const path = join(tmpdir(), `pin-stream-${randomUUID()}`);
    this.#file = openSync(path, 'wx+', 0o600);
    // Without a name, the file goes with the process however that ends.
    unlinkSync(path);
  }

  /** Returns functions that each read a page of the records back. */
  add(records: readonly StreamRecord[]): (() => StreamRecord[])[] {
    const pages = [];
    for (let start = 0; start < records.length; start += RECORDS_PER_PAGE) {
      const bytes = serialize(records.slice(start, start + RECORDS_PER_PAGE));
      writeFileSync(this.#file, bytes);
      pages.push(this.#read.bind(this, this.#size, bytes.length));
      this.#size += bytes.length;
    }
    return pages;
  }

  close(): void {
    closeSync(this.#file);
  }

  #read(position: number, length: number): StreamRecord[] {
    const bytes = Buffer.alloc(length);
    readSync(this.#file, bytes, 0, length, position);
    return deserialize(bytes) as StreamRecord[];
  }
}
