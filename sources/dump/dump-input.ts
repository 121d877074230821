import type { OutboundRecord, StreamRecord } from '../../core/record.ts';
import { readDumps } from './read-dumps.ts';
import { printable } from '../../core/text.ts';
import { startProgress, type Progress } from '../../core/progress.ts';

/** A command's dumps, read under a progress bar. What cannot be read is named on standard error, and counted. */
export class DumpInput {
  readonly chunks: AsyncIterable<StreamRecord[]>;
  unreadable = 0;
  readonly #progress: Progress;

  constructor(label: string, paths: string[], topic: string | undefined) {
    this.#progress = startProgress(label, 'bytes');
    this.chunks = readDumps(paths, {
      topic,
      onProgress: (done, total) => this.#progress.update(done, total),
      onUnreadable: ({ file, line, reason }) => {
        this.unreadable++;
        this.#progress.note(printable(`${file}:${line}: ${reason}`));
      },
    });
  }

  /** Call it in a `finally`, and before printing a result. */
  removeBar(): void {
    this.#progress.stop();
  }
}

/** A dump's record as it is sent again. Under its old timestamp, the broker's retention would soon delete it. */
export function withoutTimestamp({ key, value, headers }: StreamRecord): OutboundRecord {
  return { key, value, headers };
}
