import type { StreamRecord } from '../core/record.ts';
import { DumpFile } from '../sinks/dump-file.ts';
import { startProgress } from '../core/progress.ts';

/** Writes records to a file, or to standard output for `-`. A pipe's reader that has had enough is no failure. */
export async function writeDump(
  path: string,
  chunks: Iterable<StreamRecord[]> | AsyncIterable<StreamRecord[]>,
  total?: number,
): Promise<void> {
  const dump = await DumpFile.create(path);
  // A bar would tear the records that go to the same terminal.
  const progress = path === '-' && process.stdout.isTTY ? undefined : startProgress('Writing');
  let written = 0;
  try {
    for await (const chunk of chunks) {
      await dump.write(chunk);
      progress?.update((written += chunk.length), total);
    }
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'EPIPE') throw error;
  } finally {
    progress?.stop();
    await dump.close();
  }
}
