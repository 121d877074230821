/** When running workers fire a timer, and when they must not. */
import { join } from 'node:path';
import { checkout } from '../services/host.ts';
import { afterTest } from '../support/after-test.ts';
import { createDeployment } from '../support/deployment.ts';
import { uniqueName } from '../support/kafka.ts';
import { begin, blocked, closeGate } from '../support/locks.ts';
import { ready } from '../support/tally.ts';
import { eventually, until } from '../support/until.ts';
import { alarm, DEDUPED, IN, logsOf, MINUTE, order } from '../topology/timers/alarms.ts';

const MAKE_DUE = 'UPDATE pin_stream.timers SET due_at = now()';

async function deploy(settings = {}) {
  const module = join(checkout, 'test/topology/timers/alarms.fixture.ts');
  const t = await createDeployment({ partitions: 2, config: { module, topologies: { alarms: settings } } });
  afterTest(() => t.close());
  const message = ({ key, type, payload }: ReturnType<typeof order>, more = {}) => ({
    key,
    value: JSON.stringify(payload),
    headers: { MessageId: uniqueName(), EventType: type },
    ...more,
  });
  const logs = async () => logsOf(await t.db.rows('TABLE logs'));
  const send = (orders: ReturnType<typeof order>[], more = {}, topic = IN) =>
    t.kafka.produce(
      t.topic(topic),
      orders.map((each) => message(each, more)),
    );
  const expectLogs = (expected: object) => eventually(async () => expect(await logs()).toMatchObject(expected));
  return {
    ...t,
    message,
    logs,
    send,
    expectLogs,
    /** Lets timers of the other topic fire, one after another. By then, those of `IN` have had their chances. */
    async letTimersFire() {
      const key = uniqueName();
      await send([order(key, 'set', { set: [alarm('a', 600, { set: [alarm('b', 600)] })] })], {}, DEDUPED);
      await expectLogs({ [key]: 'set a b' });
    },
  };
}

const set = (key: string, after = 60 * MINUTE) => order(key, 'set', { set: [alarm('x', after)] });
const cancel = (key: string) => order(key, 'cancel', { cancel: ['x'] });

test('a timer waits for older records on any partition: behind a stuck batch, and behind an open transaction', async () => {
  const t = await deploy();
  await Promise.all([ready(t.startWorker()), ready(t.startWorker())]);
  await t.send([set('paid'), set('unpaid'), order('stuck', 'first')], { partition: 0 });
  await t.consumed();
  const holder = await begin(t.db, `SELECT FROM logs WHERE id = 'stuck' FOR UPDATE`);
  await t.send([order('stuck', 'second')], { partition: 1 });
  await blocked(t.db, 1);
  // Its timestamp is later than the timers', and hides the older record behind it.
  await t.send([order('other', 'ahead')], { partition: 1, timestamp: String(Date.now() + 30 * MINUTE) });
  await t.send([cancel('paid')], { partition: 1 });
  await t.db.rows(MAKE_DUE);
  await t.letTimersFire();
  expect(await t.logs()).toMatchObject({ paid: 'set', unpaid: 'set' });
  await holder.commit();
  await t.expectLogs({ paid: 'set cancel', unpaid: 'set x' });

  await t.send([set('behind'), set('left')], { partition: 0 });
  await t.consumed();
  const producer = t.kafka.client.producer({ transactionalId: uniqueName(), idempotent: true, maxInFlightRequests: 1 });
  afterTest(() => producer.disconnect());
  await producer.connect();
  const open = await until('a transaction', () => producer.transaction());
  await open.send({ topic: t.topic(IN), messages: [t.message(order('other', 'open'), { partition: 1 })] });
  await t.send([cancel('behind')], { partition: 1 });
  await t.db.rows(MAKE_DUE);
  await t.letTimersFire();
  await open.abort();
  await t.expectLogs({ behind: 'set cancel', left: 'set x' });
});

test('a timer fires under traffic that the worker never catches up with', async () => {
  const t = await deploy({ maxRate: 50 });
  await ready(t.startWorker());
  const traffic = () => t.send(Array.from({ length: 10 }, () => order(uniqueName(), 'noise')));
  await traffic();
  await t.send([set('k', 500)]);
  await until('the timer', () => traffic().then(async () => (await t.logs()).k === 'set x'), { interval: 100 });
});

test('G2: each timer fires once with no dedupe, through a kill in mid-commit and a rebalance', async () => {
  const t = await deploy({ batch: { maxEvents: 50 } });
  const keys = Array.from({ length: 600 }, (_, n) => `k${n}`);
  const first = t.startWorker();
  await t.send([...keys.map((key) => set(key)), ...keys.slice(0, 100).map(cancel)]);
  await t.settled();
  const gate = await closeGate(t.db, 'in the commit');
  await t.db.rows(MAKE_DUE);
  await gate.reached();
  await first.kill();
  t.startWorker();
  t.startWorker();
  await gate.open();
  await until('the last timer', async () => (await t.db.count('pin_stream.timers')) === 0);
  expect(await t.logs()).toEqual(Object.fromEntries(keys.map((key, n) => [key, n < 100 ? 'set cancel' : 'set x'])));
  expect(await t.db.count('pin_stream.dead_letters')).toBe(0);
});
