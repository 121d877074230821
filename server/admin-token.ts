import { hash, timingSafeEqual } from 'node:crypto';
import type { onRequestAsyncHookHandler } from 'fastify';
import { HttpError } from '../core/errors.ts';
import { reveal, type Secret } from '../core/secret.ts';

/** Digests have one length, so the comparison gives away neither the token nor its length. */
const fingerprint = (token: string) => hash('sha256', token, 'buffer');

/** An `onRequest` hook, so it runs before the body is read. */
export function requireToken(token: Secret): onRequestAsyncHookHandler {
  return async (request, reply) => {
    const given = /^Bearer +(\S+)$/i.exec(request.headers.authorization ?? '')?.[1] ?? '';
    if (timingSafeEqual(fingerprint(given), fingerprint(presentToken(token)))) return;
    reply.header('WWW-Authenticate', 'Bearer');
    throw new HttpError(401, 'UNAUTHORIZED', 'Send ADMIN_TOKEN in the header Authorization: Bearer TOKEN.');
  };
}

/** While its file cannot be used, nobody gets in. */
function presentToken(token: Secret): string {
  try {
    return reveal(token);
  } catch (error) {
    throw new HttpError(503, 'TOKEN_UNAVAILABLE', `${(error as Error).message}.`);
  }
}
