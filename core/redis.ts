import { once } from 'node:events';
import { isIP } from 'node:net';
import { Redis, type Command } from 'ioredis';
import { UsageError } from './errors.ts';
import { rereading, reveal, type Secret } from './secret.ts';
import { ENCODE_THE_PASSWORD, splitServerUrl } from './server-url.ts';

const USE_THE_PRIMARY = 'give one address that always leads to the primary';

/** A client that fails at once while Redis is away, says why, and reconnects by itself. */
export class RedisClient extends Redis {
  #loginRefused = false;
  /** Why the last login is still in use, though its file has changed. */
  #staleLogin: string | undefined;

  constructor(readUrl: () => string, timeout: number) {
    const url = readUrl();
    super(url, {
      tls: tlsOf(url),
      enableOfflineQueue: false,
      maxRetriesPerRequest: 0,
      autoResendUnfulfilledCommands: false,
      commandTimeout: timeout,
      socketTimeout: timeout * 4,
      disconnectTimeout: 0,
      retryStrategy: (tries) => Math.min(tries * 100, 2000),
      // A replica after a failover: the next connection may find the new primary.
      reconnectOnError: (error) => error.message.includes('READONLY'),
    });
    this.on('error', (error) => (this.#loginRefused = /^(WRONGPASS|NOAUTH|ERR invalid password)/.test(error.message)));
    this.on('ready', () => (this.#loginRefused = false));
    this.on('reconnecting', () => (this.#staleLogin = this.#takeLogin(readUrl)));
  }

  get loginRefused(): boolean {
    return this.#loginRefused;
  }

  /** Why this server cannot be used now, if it cannot. */
  async problem(): Promise<string | undefined> {
    if (this.status !== 'ready') return this.#absence();
    const info = await this.facts();
    // Valkey says `server_mode`.
    const mode = info.get('redis_mode') ?? info.get('server_mode');
    if (mode === 'sentinel') return `Redis Sentinel is not supported: ${USE_THE_PRIMARY}`;
    if (mode === 'cluster') return 'Redis Cluster is not supported: use a server with cluster mode off';
    return info.get('role') === 'slave' ? `it is a replica: ${USE_THE_PRIMARY}` : undefined;
  }

  /** What INFO says. Empty if the server answers, but keeps that from this user. */
  async facts(): Promise<Map<string, string>> {
    const text = await this.info().catch((error: Error) => {
      if (!/^(NOPERM|ERR unknown command)/.test(error.message)) throw error;
      return '';
    });
    return new Map(text.split('\r\n').map((line) => line.split(':', 2) as [string, string]));
  }

  /** Without a connection, ioredis would only say that its stream is not writeable. */
  override sendCommand(...args: Parameters<Redis['sendCommand']>): unknown {
    if (this.status !== 'ready') this.#explainRefusal(args[0]);
    return super.sendCommand(...args);
  }

  /** Returns why it could not, if so. */
  #takeLogin(readUrl: () => string): string | undefined {
    try {
      const { host, port, db, username, password } = new Redis(readUrl(), { lazyConnect: true }).options;
      if (host !== this.options.host || port !== this.options.port || db !== this.options.db)
        return 'REDIS_URL_FILE now names another host or database, which takes a restart';
      Object.assign(this.options, { username, password });
      return undefined;
    } catch (error) {
      return (error as Error).message;
    }
  }

  #explainRefusal(command: Command): void {
    const { reject } = command;
    command.reject = (error) =>
      reject(error.message.includes('enableOfflineQueue') ? new Error(`Redis: ${this.#absence()}`) : error);
  }

  #absence(): string {
    if (this.#loginRefused) return `the login was refused: ${this.#staleLogin ?? 'check the user and the password'}`;
    return this.#staleLogin ? `not connected: ${this.#staleLogin}` : 'not connected';
  }
}

/** Resolves after the first try. `source` is the variable or flag that gave the URL. */
export async function connectRedis(secret: Secret, timeout: number, source = 'REDIS_URL'): Promise<RedisClient> {
  const readUrl = rereading(() => {
    const url = reveal(secret);
    const fault = faultOf(url);
    if (fault) throw new UsageError(`${source} ${fault}.`);
    return url;
  });
  const redis = new RedisClient(readUrl, timeout);
  await once(redis, 'ready', { signal: AbortSignal.timeout(timeout) }).catch(() => {});
  return redis;
}

/** ioredis sends no SNI, by which a shared endpoint chooses the certificate and the server. An address may not be one. */
function tlsOf(url: string): { servername?: string } | undefined {
  const { protocol, hostname } = new URL(url);
  if (protocol !== 'rediss:') return undefined;
  return isIP(hostname) || hostname.startsWith('[') ? {} : { servername: hostname };
}

function faultOf(url: string): string | undefined {
  const parts = splitServerUrl(url);
  if (/^[\w+-]*(sentinel|cluster):/.test(url) || (parts && parts.hosts.length > 1))
    return `is for Redis Sentinel or Cluster, which are not supported: ${USE_THE_PRIMARY}`;
  if (!/^rediss?:\/\//.test(url)) return 'must look like redis://HOST:PORT or rediss://HOST:PORT';
  if (!parts || !URL.canParse(url) || !isDecodable(parts.start)) return `cannot be read: ${ENCODE_THE_PASSWORD}`;
  return undefined;
}

function isDecodable(text: string): boolean {
  try {
    decodeURIComponent(text);
    return true;
  } catch {
    return false;
  }
}
