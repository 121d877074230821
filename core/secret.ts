import { readFileSync, statSync } from 'node:fs';
import { isUsageError, UsageError } from './errors.ts';
import { describeFileError } from './files.ts';

const LARGEST_FILE = 64 * 1024;

/** Its text, or a function that reads its file afresh. Whoever logs in with it reveals it for each new connection. */
export type Secret = string | (() => string);

export function reveal(secret: Secret): string {
  return typeof secret === 'string' ? secret : secret();
}

/** The variable `name`, or the file that `name_FILE` names. An empty variable is an absent one. */
export function secretOf(env: NodeJS.ProcessEnv, name: string): Secret | undefined {
  const [text, path] = [env[name], env[`${name}_FILE`]];
  if (!path) return text || undefined;
  if (text) throw new UsageError(`${name} and ${name}_FILE are both set: remove one`);
  return rereading(() => readSecretFile(`${name}_FILE`, path));
}

/**
 * Calls `read` once now, when a `UsageError` stops the start. In later calls such a fault is only an outage, since a
 * file may be in the middle of being replaced.
 */
export function rereading<Value>(read: () => Value): () => Value {
  read();
  return () => {
    try {
      return read();
    } catch (error) {
      throw isUsageError(error) ? new Error(error.message) : error;
    }
  };
}

/** No message shows the path, because the secret itself may have been put in its place. */
function readSecretFile(variable: string, path: string): string {
  const refusal = (reason: string) => new UsageError(`The file in ${variable} ${reason}`);
  let text: string | undefined;
  try {
    // A pipe could be read only once.
    const stats = statSync(path);
    if (stats.isFile() && stats.size <= LARGEST_FILE) text = readFileSync(path, 'utf8').trim();
  } catch (error) {
    throw refusal(`cannot be read: ${describeFileError(error)}`);
  }
  if (text === undefined) throw refusal(`must be a regular file of at most ${LARGEST_FILE / 1024} KiB`);
  if (text === '') throw refusal('is empty');
  if (/[\p{Cc}\uFFFD]/u.test(text)) throw refusal('must hold one line of UTF-8 text, and nothing else');
  return text;
}
