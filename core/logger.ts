import { destination, pino, stdTimeFunctions, symbols, type DestinationStream, type Logger } from 'pino';
import { describeError } from './describe-error.ts';

export type { Logger };

export const LOG_LEVELS = ['trace', 'debug', 'info', 'warn', 'error', 'fatal', 'silent'] as const;
export type LogLevel = (typeof LOG_LEVELS)[number];

/** One for the process, however many workers start and stop in it. */
let sharedOutput: DestinationStream | undefined;

/** JSON lines on standard error. Pass errors as `err`, which masks personal data. */
export function createLogger(level: LogLevel, output: DestinationStream = (sharedOutput ??= standardError())): Logger {
  return pino(
    {
      level,
      base: null,
      timestamp: stdTimeFunctions.epochTime,
      formatters: { level: (label) => ({ level: label }) },
      serializers: { err: (error: unknown) => describeError(error) },
    },
    output,
  );
}

/**
 * Writes lines at the level `info` from fields that are JSON already, each with a comma before it. They all carry the
 * time of this call. For a line about every event, pino's own serializing would be a tenth of the work.
 */
export function infoWriter(logger: Logger): (fields: string) => void {
  const output = (logger as unknown as { [symbols.streamSym]: DestinationStream })[symbols.streamSym];
  const start = JSON.stringify({ level: 'info', time: Date.now(), ...logger.bindings() }).slice(0, -1);
  return (fields) => output.write(`${start}${fields}}\n`);
}

/** Joins the lines of one turn into one write. It blocks, so a slow reader cannot fill the worker's memory. */
function standardError(): DestinationStream {
  const stream = destination({ fd: 2, sync: true });
  let pending = '';
  const flush = () => {
    if (pending) stream.write(pending);
    pending = '';
  };
  process.once('exit', flush);
  return {
    write(line) {
      if (!pending) queueMicrotask(flush);
      pending += line;
    },
  };
}
