import { randomUUID } from 'node:crypto';
import { Counter, Gauge } from 'prom-client';
import { z } from 'zod';
import { apply, decode, dedupe, pipeline, topology } from '../../../index.ts';
import { sharedUrl } from '../../services/service.ts';
import { startEngine } from '../../support/engine.ts';
import { eventBuilder, newUser, tenantUpserted, userUpserted } from '../../support/events.ts';
import { eventually, until } from '../../support/until.ts';
import { idleServer } from '../idle-server.ts';
import { samplesOf } from './scrape.ts';

let running;
afterEach(() => running.close());

async function start(options?): Promise<any> {
  running = await startEngine(options);
  const app = idleServer(running.engine);
  return { ...running, app, scrape: async () => samplesOf((await app.inject('/metrics')).body) };
}

const order = eventBuilder('orders', 'Order');
function orders({ metrics = undefined as any, save = async () => {} }) {
  const state = { load: async () => ({ read: () => undefined, keep() {}, save }) };
  const pipelines = [
    pipeline('orders', { state }, (records$) =>
      records$.pipe(
        decode(z.object({ Outcome: z.string() })),
        dedupe(({ messageId }) => messageId),
        apply(({ payload }) => ({ outcome: payload.Outcome })),
      ),
    ),
  ];
  return [topology({ name: 'orders', group: 'orders', deadLetterTopic: 'orders-dlq', metrics, pipelines })];
}

test('a rolled-back attempt counts nothing', async () => {
  const { db, send, logs, scrape } = await start();
  const tenant = randomUUID();
  await send([tenantUpserted({ Id: tenant })]);
  const users = Array.from({ length: 8 }, () => newUser(tenant));
  await db.rows(`ALTER TABLE identity.users ADD CHECK (id <> '${users[5].Id}')`);
  await send(users.map((user) => userUpserted(user, { ContractVersion: user === users[0] ? '2' : '1' })));

  expect(logs.filter((line) => line.includes('batch rolled back')).length).toBeGreaterThan(1);
  expect(await scrape()).toMatchObject({
    'pin_stream_events_total{topology="talent-sync",outcome="created"}': 8,
    'pin_stream_published_events_total{topology="talent-sync"}': 15,
    talent_sync_consume_duration_ms_count: 9,
    talent_sync_contract_mismatch_total: 1,
    talent_sync_dlq_total: 1,
    talent_sync_retries_total: 0,
  });
});

test("a user's topology is measured with no code of its own, under a bounded number of labels", async () => {
  const { send, scrape, engine } = await start({
    topologies: orders({}),
    redisUrl: sharedUrl('redis'),
    config: { redis: { timeout: '1m' } },
  });
  const given = Array.from({ length: 150 }, (_, index) => order({ Outcome: `outcome-${index}` }));
  await send([...given, order({})]);
  await engine.redis.ping();
  const samples = await until('a whole scrape', async () => {
    const read = await scrape();
    return read.pin_stream_unreadable_metrics === 0 && read;
  });

  expect(Object.keys(samples).filter((series) => series.startsWith('pin_stream_events_total'))).toHaveLength(101);
  expect(samples).toMatchObject({
    'pin_stream_events_total{topology="orders",outcome="outcome-0"}': 1,
    'pin_stream_events_total{topology="orders",outcome="other"}': 51,
    'pin_stream_open_dead_letters{topology="orders",code="MALFORMED_EVENT"}': 1,
    'pin_stream_outbox_events{topic="orders-dlq"}': 1,
    pin_stream_redis_misses_total: 150,
  });
  await send(given.slice(0, 3));
  expect(await scrape()).toMatchObject({ pin_stream_redis_hits_total: 3, pin_stream_redis_errors_total: 0 });
});

test("faults in a topology's own metrics harm neither its events nor the other metrics", async () => {
  const metrics = (registry) => {
    const collect = () => Promise.reject(new Error('no such table'));
    registry.registerMetric(new Gauge({ name: 'orders_open', help: 'Open', registers: [], collect }));
    const counter = new Counter({ name: 'orders_total', help: 'Orders', registers: [registry] });
    return ({ results }) => {
      counter.inc(results.length);
      throw new Error('a slip');
    };
  };
  const { send, scrape, logs } = await start({ topologies: orders({ metrics }) });
  expect(await send([order({ Outcome: 'placed' })])).toEqual(['placed']);
  await scrape();
  await eventually(async () =>
    expect(await scrape()).toMatchObject({ orders_total: 1, pin_stream_unreadable_metrics: 1 }),
  );
  expect(logs.filter((line) => /a slip|no such table/.test(line))).toHaveLength(2);
});

test('/healthz fails while a batch hangs beyond every timeout', async () => {
  const [saving, hanging] = [Promise.withResolvers<void>(), Promise.withResolvers<void>()];
  const save = () => (saving.resolve(), hanging.promise);
  const { send, app, engine } = await start({ topologies: orders({ save }) });
  const sent = send([order({ Outcome: 'placed' })]);
  await saving.promise;
  expect((await app.inject('/healthz')).statusCode).toBe(200);

  // Only the check sees these limits: real ones so short would time the test's own statements out.
  const settings = { postgres: { connectTimeout: 1, statementTimeout: 1 }, redis: { timeout: 1 } };
  const impatient = idleServer({
    ...engine,
    config: { ...engine.config, settings: { ...engine.config.settings, ...settings } },
  });
  await eventually(async () => expect((await impatient.inject('/healthz')).json().code).toBe('WORKER_STUCK'));
  hanging.resolve();
  await sent;
  expect((await impatient.inject('/healthz')).statusCode).toBe(200);
});
