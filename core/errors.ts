/** A wrong flag, setting, path or declaration. The message is one line that names the cure; the CLI exits with 2. */
export class UsageError extends Error {
  override name = 'UsageError';
}

/** A route throws it to answer `{ code, message }`. The message must not quote the request. */
export class HttpError extends Error {
  override name = 'HttpError';
  readonly status: number;
  readonly code: string;

  constructor(status: number, code: string, message: string) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

/** These two go by name, since a user's module may bring its own copy of this package. */
export const isUsageError = (error: unknown): error is UsageError => (error as Error | null)?.name === 'UsageError';
export const isHttpError = (error: unknown): error is HttpError => (error as Error | null)?.name === 'HttpError';
