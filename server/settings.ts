import { UsageError } from '../core/errors.ts';
import { rereading, secretOf, type Secret } from '../core/secret.ts';

export interface HttpSettings {
  readonly host: string;
  readonly port: number;
  /** Without one, the admin API and the console are off. */
  readonly adminToken: Secret | undefined;
}

/** An empty variable is an absent one, and the line break that ends a mounted secret is no part of it. */
export function httpSettings(env: NodeJS.ProcessEnv): HttpSettings {
  const port = env.HTTP_PORT?.trim() || '9464';
  if (!/^\d+$/.test(port) || Number(port) > 65_535)
    throw new UsageError('HTTP_PORT must be a number from 0 to 65535; 0 picks a free port');
  const token = secretOf(env, 'ADMIN_TOKEN') ?? '';
  const adminToken = typeof token === 'string' ? checked(token.trim()) || undefined : rereading(() => checked(token()));
  return { host: env.HTTP_HOST?.trim() || '127.0.0.1', port: Number(port), adminToken };
}

function checked(token: string): string {
  if (/^[!-~]*$/.test(token)) return token;
  throw new UsageError('ADMIN_TOKEN travels in a header, so it must be ASCII without spaces');
}
