/** Histories with no violation, for the checkers' tests to doctor. */
import { USERS } from '../../identity/topics.ts';
import { withheldMark } from './checkers/withheld.ts';
import type { History, Row, Sent } from './history.ts';
import { modelEffects } from './reference/model.ts';
import { planStream } from './stream.ts';
import { TICKS } from './workloads/counters.ts';
import { TRANSFERS } from './workloads/transfers.ts';

export const RAISED = 1_800_000_000_000;

const { founding, rest, holders } = planStream(1, 1000);
const sent = (topic: string, key: string, payload: object, headers = {}): Sent => ({
  topic,
  key,
  headers,
  value: JSON.stringify(payload),
});
const records = [
  ...founding,
  ...rest.take(1000),
  sent(TRANSFERS, 't', { from: 'a', to: 'b', cents: 5 }),
  sent(TICKS, 'a', { amount: 1 }),
  sent(TICKS, 'a', { amount: 2 }),
];

export function soundHistory(): History {
  const input = records.map((record, offset) => ({ ...record, partition: 0, offset }));
  const actual = modelEffects(input, holders);
  actual.published.forEach(({ headers }, index) => (headers.MessageId = `out-${index}`));
  const local: Row = { key: 'local', status: 'Blocked', version: 1, first_name: null };
  const users = [...actual.tables.users!.filter(({ version }) => version !== 0), local];
  return {
    input,
    actual,
    expected: modelEffects(input, holders),
    holders,
    pin: {
      changes: [{ userId: 'local', action: 'block', askedAt: 1, doneAt: 2 }],
      published: [sent(USERS, 'local', { Version: 1 }, { EventType: 'pin.identity.user-blocked' })],
      users: [local],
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
    restores: 0,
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
  const ids = { MessageId: `announced-${Version}`, CorrelationId: `announced-${Version}` };
  actual.published.push(sent(topic, key, { ...JSON.parse(value), Version }, { ...headers, ...ids }));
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
  const snapshot = { ...before, value: JSON.stringify({ ...JSON.parse(before.value), Status: 'Blocked' }) };

  history.restores = 1;
  history.withheld.add(withheldMark(input.find(({ headers }) => headers.MessageId === block.headers.CorrelationId)!));
  actual.published.splice(actual.published.indexOf(block), 1);
  announce(history, block, RAISED + 1);
  announce(history, snapshot, RAISED + 2);
  for (const rows of [actual.tables.users!, ...Object.values(replicas)])
    rows.find(({ key }) => key === user.key)!.version = RAISED + 2;
  return { history, user, before, block, snapshot };
}
