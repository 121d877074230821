import { closeSync, openSync, writeFileSync } from 'node:fs';
import { UsageError } from '../../core/errors.ts';
import { describeFileError, isAmongFiles } from '../../core/files.ts';
import type { EventResult } from '../../topology/report.ts';

/** One JSON line for each outcome. */
export class OutcomeFile {
  readonly #descriptor: number;
  #failure: unknown;

  /** `others` are the files that the same command reads or writes. */
  constructor(path: string, others: readonly string[]) {
    try {
      if (isAmongFiles(path, others)) throw new Error('this command also reads or writes it as a dump');
      this.#descriptor = openSync(path, 'w');
    } catch (error) {
      throw new UsageError(`Cannot write ${path}: ${describeFileError(error)}`);
    }
  }

  write(results: readonly EventResult[]): void {
    const lines = results.map(({ record: { topic, partition, offset }, metadata, outcome, code }) =>
      JSON.stringify({ topic, partition, offset, messageId: metadata?.messageId ?? null, outcome, code }),
    );
    try {
      writeFileSync(this.#descriptor, `${lines.join('\n')}\n`);
    } catch (error) {
      this.#failure ??= error;
    }
  }

  /** Throws if a write has failed. */
  close(): void {
    closeSync(this.#descriptor);
    if (this.#failure) throw new Error(`Cannot write the outcomes: ${describeFileError(this.#failure)}`);
  }
}
