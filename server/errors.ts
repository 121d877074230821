import type { FastifyError, FastifyReply } from 'fastify';
import pg from 'pg';
import { describeError } from '../core/describe-error.ts';
import { HttpError, isHttpError } from '../core/errors.ts';
import type { Logger } from '../core/logger.ts';
import type { Probe } from './telemetry/probes.ts';

export const BODY_LIMIT_KIB = 16;

/** Fastify's own messages may quote the request. */
const FRAMEWORK_REFUSALS: Record<string, [code: string, message: string]> = {
  FST_ERR_CTP_BODY_TOO_LARGE: ['BODY_TOO_LARGE', `The body may have at most ${BODY_LIMIT_KIB} KiB.`],
  FST_ERR_CTP_INVALID_MEDIA_TYPE: ['UNSUPPORTED_MEDIA_TYPE', 'Send the body with Content-Type: application/json.'],
  FST_ERR_CTP_INVALID_JSON_BODY: ['INVALID_BODY', 'The body is not valid JSON.'],
};

export function errorHandler(postgres: Probe, logger: Logger) {
  async function explain(err: FastifyError): Promise<HttpError> {
    if (isHttpError(err)) return err;
    if (err.statusCode && err.statusCode < 500) {
      const [code, message] = FRAMEWORK_REFUSALS[err.code] ?? ['BAD_REQUEST', 'The request is malformed.'];
      return new HttpError(err.statusCode, code, message);
    }
    logger.error({ err }, 'an HTTP request failed');
    const problem = err instanceof pg.DatabaseError ? describeError(err) : await postgres();
    return problem
      ? new HttpError(503, 'POSTGRES_UNAVAILABLE', `Postgres cannot serve this request now: ${problem}`)
      : new HttpError(500, 'INTERNAL_ERROR', "The request failed; the worker's log says why.");
  }

  return async (error: FastifyError, _request: unknown, reply: FastifyReply): Promise<void> => {
    const { status, code, message } = await explain(error);
    await reply.code(status).send({ code, message });
  };
}
