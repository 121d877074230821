import { hash } from 'node:crypto';

/** 128 bits of SHA-256 as 32 hex digits, which Postgres takes as a `uuid`. Stored ids depend on it: never change it. */
export function digest(content: string | Buffer): string {
  return hash('sha256', content, 'hex').slice(0, 32);
}
