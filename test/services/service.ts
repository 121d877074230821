export const serviceNames = ['kafka', 'postgres', 'redis'] as const;
export type ServiceName = (typeof serviceNames)[number];

/** A server on loopback, as a process or a container. Each call resolves once it has taken effect. */
export interface Service {
  /** The value for `KAFKA_BROKERS`, `DATABASE_URL` or `REDIS_URL`. */
  readonly url: string;
  readonly port: number;
  /** Starts it on the same port and data, unless it is running, and waits until it serves. */
  start(): Promise<void>;
  /** A clean shutdown. */
  stop(): Promise<void>;
  /** A crash. */
  kill(): Promise<void>;
  /** Connections stay open, and nothing answers. */
  freeze(): Promise<void>;
  thaw(): Promise<void>;
  /** Ends it, in whatever state it is, and drops its data. */
  remove(): Promise<void>;
}

export const variables = { kafka: 'KAFKA_BROKERS', postgres: 'DATABASE_URL', redis: 'REDIS_URL' } as const;

export function urlOf(name: ServiceName, port: number): string {
  return {
    kafka: `127.0.0.1:${port}`,
    postgres: `postgres://postgres:postgres@127.0.0.1:${port}/postgres`,
    redis: `redis://127.0.0.1:${port}`,
  }[name];
}

/** The address of a server that the whole test run shares. */
export function sharedUrl(name: ServiceName): string {
  const url = process.env[variables[name]];
  if (!url) throw new Error(`This test needs ${name}, and ${variables[name]} is not set`);
  return url;
}
