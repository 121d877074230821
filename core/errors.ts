/** A wrong flag, setting, path or declaration. The message is one line that names the cure; the CLI exits with 2. */
export class UsageError extends Error {
  override name = 'UsageError';
}
