import { closeSync, openSync, statSync, writeFileSync } from 'node:fs';
import { UsageError } from '../../core/errors.ts';
import { describeFileError } from '../../core/file-error.ts';
import type { EventResult } from '../../topology/report.ts';

/** One JSON line for each outcome. */
export class OutcomeFile {
  readonly #descriptor: number;
  #failure: unknown;

  /** `others` are the files that the same command reads or writes. */
  constructor(path: string, others: readonly string[]) {
    try {
      const own = statSync(path, { throwIfNoEntry: false });
      const same = (other: string) => {
        const found = statSync(other, { throwIfNoEntry: false });
        return own?.isFile() && found?.ino === own.ino && found.dev === own.dev;
      };
      if (others.some(same)) throw new Error('this command also reads or writes it as a dump');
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
