/** Histories with no violation, for the checkers' tests to doctor. */
import { USERS } from '../../identity/topics.ts';
import { withheldMark } from './checkers/withheld.ts';
import type { History, Row, Sent } from './history.ts';
import { withoutContested } from './observe.ts';
import { modelEffects } from './reference/model.ts';
import { planStream } from './stream.ts';
import { TICKS } from './workloads/counters.ts';
import { ENTRIES, TOTALS } from './workloads/journal.ts';
import { ORDERS, PAYMENTS, RECEIPTS } from './workloads/orders.ts';
import { SALES, SHOPS, TAKINGS, wantsSign } from './workloads/store.ts';
import { TRANSFERS } from './workloads/transfers.ts';

export const RAISED = 1_800_000_000_000;
/** When records are sent, unless a test says otherwise. */
const NOW = RAISED + 50;
export const RESTORE = { backedUpAt: RAISED - 200, from: RAISED - 100, to: RAISED + 100 };

const { founding, rest, holders, contestedIds } = planStream(1, 1000);
const sent = (topic: string, key: string, payload: object | null, headers = {}): Sent => ({
  topic,
  key,
  headers,
  value: payload && JSON.stringify(payload),
  timestamp: NOW,
});
const ids = (MessageId: string, CorrelationId?: string, EventType = '') => ({ MessageId, CorrelationId, EventType });
const records = [
  ...founding,
  ...rest.take(1000),
  sent(TRANSFERS, 't', { from: 'a', to: 'b', cents: 5 }),
  sent(PAYMENTS, 'paid', { tariff: 2 }, ids('p')),
  sent(ORDERS, 'paid', {}, ids('o1')),
  sent(ORDERS, 'unpaid', {}, ids('o2')),
  sent(ENTRIES, 'kept', { amount: 1, currency: 1 }, ids('e1')),
  sent(ENTRIES, 'kept', { amount: 2 }, ids('e2')),
  sent(ENTRIES, 'gone', { amount: 3 }, ids('e3')),
  sent(ENTRIES, 'gone', null, ids('e4')),
  sent(ENTRIES, 'gone', { amount: 3 }, ids('e3')),
  ...['k1', 'k1', 'k2'].map((id) => sent(TAKINGS, 'till', { cents: 100 }, ids(id))),
  ...Array.from({ length: 4 }, () => sent(SALES, 'shelf', {})),
  sent(TICKS, 'a', { amount: 1 }),
  sent(TICKS, 'a', { amount: 2 }),
];

export function soundHistory(): History {
  const input = records.map((record, offset) => ({ ...record, partition: 0, offset, timestamp: NOW }));
  const effects = () => withoutContested(modelEffects(input, holders), contestedIds).rest;
  const actual = effects();
  actual.published.forEach((each, index) => {
    each.headers.MessageId = `out-${index}`;
    each.timestamp = NOW;
  });
  const local: Row = {
    key: 'local',
    status: 'Blocked',
    block_reason: 'AdminDecision',
    talent_holds: false,
    version: 1,
    first_name: null,
  };
  const users = [...actual.tables.users!.filter(({ version }) => version !== 0), local];
  return {
    input,
    actual,
    expected: effects(),
    holders,
    pin: {
      ids: ['local'],
      changes: [{ userId: 'local', action: 'block', askedAt: 1, doneAt: 2 }],
      published: [sent(USERS, 'local', { Version: 1 }, ids('pin', 'pin', 'pin.identity.user-blocked'))],
      users: [local],
      expected: [{ key: 'local', talent_holds: false }],
    },
    overtaken: { published: [], expected: [] },
    replicas: {
      'gateway-users': users.map(({ key, status, version }) => ({ key, status, version })),
      'crm-users': users.map(({ key, status, version, first_name }) => ({ key, status, version, first_name })),
    },
    counters: [{ key: 'a', count: 2, digest: 33 }],
    accounts: [
      { key: 'a', cents: 999_995 },
      { key: 'b', cents: 1_000_005 },
    ],
    orders: [
      { key: 'paid', status: 'paid', cents: 15 },
      { key: 'unpaid', status: 'expired', cents: null },
    ],
    totals: [{ key: 'kept', digest: 250 }],
    shared: {
      tills: [{ key: 'till', cents: 107 }],
      tillMoves: [-100, 7].map((cents) => ({ key: 'till', cents })),
      shelves: [{ key: 'shelf', sold: 4, charged: 1 + 50 + 52 + 1 }],
      tagChanges: [50, 52, null].map((price, turn) => ({ key: 'shelf', sold: turn + 1, price })),
      signs: SHOPS.filter(wantsSign).map((key) => ({ key, lit: true })),
      raises: [1, 12].map((found) => ({ key: 'firm', found, stored: found + 10 })),
      versions: [{ key: 'firm', version: 22 }],
      revokedSessions: 1,
      outlived: [],
    },
    outputs: [
      sent(RECEIPTS, 'paid', { cents: 15 }, ids('r1', 'p', 'paid')),
      sent(RECEIPTS, 'unpaid', { cents: null }, ids('r2', 'o2', 'expired')),
      sent(TOTALS, 'kept', { digest: 8 }, ids('t1', 'e1')),
      sent(TOTALS, 'kept', { digest: 250 }, ids('t2', 'e2')),
      sent(TOTALS, 'gone', { digest: 3 }, ids('t3', 'e3')),
      sent(TOTALS, 'gone', null, ids('t4', 'e4')),
    ],
    samples: { end: 5, stored: new Set([0, 3, 4]), expiries: [3], gaps: [{ from: 1, to: 3 }] },
    replayed: 1,
    restores: [],
    withheld: new Set(),
    dlqRowsWritten: actual.letters.length,
    unsentEvents: 0,
    offsets: [{ topic: 'in', committed: { 0: 7, 1: 3 }, ends: { 0: 7, 1: 3 } }],
    exits: [
      { asked: 'SIGKILL', code: null, signal: 'SIGKILL', log: '' },
      { asked: 'SIGTERM', code: 0, signal: null, log: '' },
    ],
  };
}

/** Publishes what an event said again, as a recovery does. */
export function announce({ actual }: History, { topic, key, headers, value }: Sent, Version: number): void {
  const own = { MessageId: `announced-${Version}`, CorrelationId: `announced-${Version}` };
  actual.published.push(sent(topic, key, { ...JSON.parse(value!), Version }, { ...headers, ...own }));
}

/** A user's last event was a block. It was handled during a recovery, which then announced it. */
export function restoredHistory() {
  const history = soundHistory();
  const { input, actual, replicas } = history;
  const eventsOf = (key: string) => actual.published.filter((each) => each.topic === USERS && each.key === key);
  const user = actual.tables.users!.find(
    ({ key, version }) => version === 3 && eventsOf(key)[2]!.headers.EventType!.endsWith('blocked'),
  )!;
  const [before, block] = eventsOf(user.key).slice(1) as [Sent, Sent];
  const snapshot = { ...before, value: JSON.stringify({ ...JSON.parse(before.value!), Status: 'Blocked' }) };

  history.restores = [RESTORE];
  history.withheld.add(withheldMark(input.find(({ headers }) => headers.MessageId === block.headers.CorrelationId)!));
  actual.published.splice(actual.published.indexOf(block), 1);
  announce(history, block, RAISED + 1);
  announce(history, snapshot, RAISED + 2);
  for (const rows of [actual.tables.users!, ...Object.values(replicas)])
    rows.find(({ key }) => key === user.key)!.version = RAISED + 2;
  return { history, user, before, block, snapshot };
}
