/** A wrong flag, setting, path or declaration. The message is one line that names the cure; the CLI exits with 2. */
export class UsageError extends Error {
  override name = 'UsageError';
}

/** By name, since a user's module may bring its own copy of this package. */
export function isUsageError(error: unknown): error is UsageError {
  return (error as Error | undefined)?.name === 'UsageError';
}
