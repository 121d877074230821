import { pause } from '../../core/backoff.ts';
import { DumpFile } from '../../sinks/dump-file.ts';
import { OutboxExport } from '../../sinks/outbox-export.ts';
import type { Engine } from '../../topology/engine.ts';

const FLUSH_MS = 1000;

/** Runs `work` while the outbox goes to a dump. What committed before a failure is written too. */
export async function withOutFile(
  { config, database }: Engine,
  path: string,
  inputs: readonly string[],
  work: () => Promise<void>,
): Promise<void> {
  const outbox = await OutboxExport.claim(database);
  try {
    const file = await DumpFile.create(path, { partitioner: config.settings.kafka.partitioner, inputs });
    const done = new AbortController();
    const flushing = async () => {
      while (!done.signal.aborted) {
        await pause(FLUSH_MS, done.signal);
        await outbox.flush(file);
      }
      await outbox.flush(file);
    };
    const ends = await Promise.allSettled([work().finally(() => done.abort()), flushing()]);
    await file.close();
    for (const end of ends) if (end.status === 'rejected') throw end.reason;
  } finally {
    await outbox.release();
  }
}
