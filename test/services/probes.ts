import { once } from 'node:events';
import { connect } from 'node:net';
import pg from 'pg';
import { kafkaClient } from './kafka-client.ts';
import { type ServiceName, urlOf } from './service.ts';

/** Each rejects unless the server on that port does real work. */
export const probes: Record<ServiceName, (port: number) => Promise<void>> = {
  async kafka(port) {
    const admin = kafkaClient(urlOf('kafka', port), { retry: { retries: 0 }, requestTimeout: 5000 }).admin();
    try {
      await admin.connect();
      const { brokers } = await admin.describeCluster();
      if (!brokers.some((broker) => broker.port === port)) throw new Error('The broker has not registered');
    } finally {
      await admin.disconnect();
    }
  },

  async postgres(port) {
    const timeouts = { connectionTimeoutMillis: 5000, query_timeout: 5000 };
    const client = new pg.Client({ connectionString: urlOf('postgres', port), ssl: false, ...timeouts });
    client.on('error', () => {});
    try {
      await client.connect();
      await client.query('SELECT 1');
    } finally {
      await client.end();
    }
  },

  async redis(port) {
    const socket = connect(port, '127.0.0.1');
    try {
      socket.write('PING\r\n');
      const reply = String(await once(socket, 'data', { signal: AbortSignal.timeout(5000) }));
      if (!reply.startsWith('+PONG')) throw new Error(reply);
    } finally {
      socket.destroy();
    }
  },
};
