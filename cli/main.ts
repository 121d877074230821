import { CommanderError } from 'commander';
import { describeError } from '../core/describe-error.ts';
import { printable } from './output.ts';
import { createProgram } from './program.ts';

/** Exit codes: 0 done, 1 failed, 2 wrong usage or configuration. A failure is one line, never a stack trace. */
export async function main(argv: readonly string[]): Promise<void> {
  // A reader such as `head` has seen enough.
  process.stdout.on('error', (error: NodeJS.ErrnoException) => process.exit(error.code === 'EPIPE' ? 0 : 1));
  try {
    await (await createProgram(argv[2])).parseAsync(argv);
  } catch (error) {
    if (error instanceof CommanderError) {
      process.exitCode = error.exitCode === 0 ? 0 : 2;
      return;
    }
    // By name, since a user's module may bring its own copy of this package.
    const misused = error instanceof Error && error.name === 'UsageError';
    process.stderr.write(`pin-stream: ${printable(misused ? error.message : describeError(error))}\n`);
    process.exitCode = misused ? 2 : 1;
  }
}
