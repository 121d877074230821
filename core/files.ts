import { statSync, type Stats } from 'node:fs';
import { getSystemErrorMap } from 'node:util';

/** The system's words for a failed file operation, such as "no such file or directory", without the call and the path. */
export function describeFileError(error: unknown): string {
  const { errno = 0, message } = error as NodeJS.ErrnoException;
  return getSystemErrorMap().get(errno)?.[1] ?? message;
}

/** Whether `path` is a regular file that one of `others` names too, by whatever spelling or link. */
export function isAmongFiles(path: string, others: readonly string[]): boolean {
  const [own, ...rest] = [path, ...others].map(statIfAny);
  return own?.isFile() === true && rest.some((other) => other?.ino === own.ino && other.dev === own.dev);
}

/** Opening the file says why it cannot be reached. */
function statIfAny(path: string): Stats | undefined {
  try {
    return statSync(path);
  } catch {
    return undefined;
  }
}
