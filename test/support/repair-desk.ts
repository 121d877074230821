import { randomUUID } from 'node:crypto';
import { PUBLISHED_EVENTS } from '../../identity/model/published-events.ts';
import { runCli, type CliOptions, type CliResult } from './cli.ts';
import { startEngine } from './engine.ts';
import { tenantUpserted } from './events.ts';

export type RepairDesk = Awaited<ReturnType<typeof startRepairDesk>>;

/** An engine with one company, where an event that would wait is dead-lettered at once, and the CLI on its database. */
export async function startRepairDesk() {
  const engine = await startEngine({ config: { topologies: { 'talent-sync': { waitDelays: [] } } } });
  const tenantId = randomUUID();
  await engine.send([tenantUpserted({ Id: tenantId })]);
  const env = { DATABASE_URL: engine.db.url, KAFKA_BROKERS: undefined, REDIS_URL: undefined };
  return {
    ...engine,
    tenantId,
    cli: (args: string[], options: CliOptions = {}) => runCli(args, { env: { ...env, ...options.env } }),

    /** Empties the outbox, and checks each event against its contract. */
    async takePublished() {
      const events = (await engine.takeOutbox()).filter(({ body }) => body);
      for (const { headers, body } of events) PUBLISHED_EVENTS[headers.EventType].parse(body);
      return events.map(({ headers, body }) => ({ type: headers.EventType.replace('pin.identity.', ''), ...body }));
    },
  };
}

export async function json(running: Promise<CliResult>) {
  const { code, stdout, stderr } = await running;
  if (code !== 0) throw new Error(`Exit code ${code}: ${stderr}`);
  return JSON.parse(stdout);
}
