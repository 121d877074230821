import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { USERS } from '../../identity/topics.ts';
import { checkout } from '../services/host.ts';
import { check } from './checkers/index.ts';
import { cutComparison, CUTS } from './cuts.ts';
import { setOvertakenAside } from './overtaken.ts';
import { announce, RAISED, restoredHistory, soundHistory } from './sound-history.ts';

const failing = (history) => Object.entries(check(history)).filter(([, found]) => found.length > 0);
/** A user's second event, which a snapshot follows. */
function secondOfAUser({ published }) {
  const isAt =
    (version) =>
    ({ topic, value }) =>
      topic === USERS && JSON.parse(value).Version === version;
  const { key } = published.find((sent) => isAt(3)(sent) && 'Status' in JSON.parse(sent.value));
  return published.findIndex((sent) => sent.key === key && isAt(2)(sent));
}
const reworded = (sent, fields) => ({ ...sent, value: JSON.stringify({ ...JSON.parse(sent.value), ...fields }) });
const republish = ({ published }, headers) =>
  published.push({ ...reworded(published[0], {}), key: 'other', headers: { ...published[0].headers, ...headers } });

test('a sound history passes, also with the repeats that a relay may send', () => {
  const history = soundHistory();
  expect(failing(history)).toEqual([]);
  history.actual.published.push(...history.actual.published);
  history.actual.dlq.push(...history.actual.dlq);
  expect(failing(history)).toEqual([]);
});

test.each([
  ['nothing-lost', /@\d+ was never handled/, ({ actual }) => actual.inbox.delete([...actual.inbox][50])],
  ['nothing-lost', /was never published/, ({ actual }) => actual.published.splice(secondOfAUser(actual), 1)],

  ['nothing-doubled', /should not have been published/, ({ actual }) => republish(actual, { MessageId: 'new' })],
  ['nothing-doubled', /out-0 was repeated with other content/, ({ actual }) => republish(actual, {})],
  ['nothing-doubled', /inbox should not hold/, ({ actual }) => actual.inbox.add('0'.repeat(32))],
  ['nothing-doubled', /DLQ records were written/, (history) => history.dlqRowsWritten++],

  [
    'keys-in-order',
    /version 1 came after 2/,
    ({ actual }) => actual.published.unshift(actual.published[secondOfAUser(actual)]),
  ],
  [
    'keys-in-order',
    /is in partitions/,
    ({ actual }) => actual.published.push({ ...actual.published[0], partition: 4 }),
  ],

  ['same-result', /status is "Lost", not/, ({ actual }) => (actual.tables.users[9].status = 'Lost')],
  ['same-result', /waiting row .* is missing/, ({ actual }) => actual.tables.waiting.pop()],
  ['same-result', /waiting row x should not exist/, ({ actual }) => actual.tables.waiting.push({ key: 'x' })],
  [
    'same-result',
    /is there 2 times/,
    ({ actual: { tables } }) => tables.role_assignments.push(tables.role_assignments[0]),
  ],
  ['same-result', /Name is "x"/, ({ actual: { published } }) => (published[0] = reworded(published[0], { Name: 'x' }))],

  ['same-dead-letters', /dead letter x should not exist/, ({ actual }) => actual.letters.push({ key: 'x' })],
  ['same-dead-letters', /code is "OTHER"/, ({ actual }) => (actual.letters[0].code = 'OTHER')],
  ['same-dead-letters', /DLQ record .* is missing/, ({ actual }) => actual.dlq.pop()],
  ['same-dead-letters', /value is "cut"/, ({ actual }) => (actual.dlq[0].value = 'cut')],

  ['same-result', /version is \d{13}, not/, ({ actual }) => (actual.tables.users.at(-1).version = RAISED)],

  [
    'never-unblocked',
    /database lost PIN's block of local/,
    ({ pin, replicas }) => {
      for (const rows of [pin.users, ...Object.values(replicas)]) rows.at(-1).status = 'Active';
    },
  ],

  [
    'replicas-agree',
    /gateway-users row local: status is "Active"/,
    ({ replicas }) => (replicas['gateway-users'].at(-1).status = 'Active'),
  ],
  [
    'replicas-agree',
    /crm-users row .*first_name is "Old"/,
    ({ replicas }) => (replicas['crm-users'][0].first_name = 'Old'),
  ],
  ['replicas-agree', /crm-users row .* is missing/, ({ replicas }) => replicas['crm-users'].pop()],
  ['replicas-agree', /local is at version 0, below the published 1/, ({ pin }) => (pin.users[0].version = 0)],

  ['exact-counters', /count is 3, not 2/, ({ counters }) => counters[0].count++],
  ['exact-counters', /digest is 33, not 63/, ({ input }) => input.push(...input.splice(-2).reverse())],

  ['exact-balances', /account b: cents is 1000000, not 1000005/, ({ accounts }) => (accounts[1].cents -= 5)],

  ['caught-up', /in\/1 has a lag of 3/, ({ offsets }) => delete offsets[0].committed[1]],
  ['caught-up', /in\/0 has a lag of -1/, ({ offsets }) => offsets[0].committed[0]++],
  ['caught-up', /outbox holds 2 events/, (history) => (history.unsentEvents = 2)],
  ['caught-up', /no progress/, (history) => (history.stall = 'no progress')],

  ['workers-stay-up', /ended by itself, with code 0/, ({ exits }) => exits.push({ code: 0, signal: null, log: '' })],
  ['workers-stay-up', /got SIGTERM ended with code 1/, ({ exits }) => (exits[1].code = 1)],
])('%s alone reports %s', (checker, violation, doctor) => {
  const history = soundHistory();
  doctor(history);
  expect(failing(history)).toEqual([[checker, [expect.stringMatching(violation)]]]);
});

test('an effect that is published under a second MessageId is doubled', () => {
  const history = soundHistory();
  const [first] = history.actual.published;
  history.actual.published.push({ ...first, headers: { ...first.headers, MessageId: 'again' } });
  expect(check(history)['nothing-doubled']).toEqual([expect.stringMatching(/was published again, as again$/)]);
});

describe('after a restore', () => {
  test('withheld events, raised versions, announcements and a repeat that consumers drop all pass', () => {
    const { history } = restoredHistory();
    const [first] = history.actual.published;
    history.actual.published.push({ ...first, headers: { ...first.headers, MessageId: 'again' } });
    expect(failing(history)).toEqual([]);
  });

  test.each([
    ['CONCURRENCY_CONFLICT', 1, 0],
    ['CONCURRENCY_CONFLICT', 0, 1],
    ['HANDLER_FAILED', 1, 1],
  ])('a stray DLQ record of %s, with %i restores, makes %i violations', (code, restores, violations) => {
    const history = { ...soundHistory(), restores };
    const [first] = history.actual.dlq;
    history.actual.dlq.push({
      ...first,
      headers: { ...first.headers, 'x-dlq-error-code': code, 'x-original-offset': '99' },
    });
    expect(check(history)['same-dead-letters']).toHaveLength(violations);
  });

  test.each([
    ['nothing-lost', /was never published/, ({ history }) => history.withheld.clear()],
    ['nothing-doubled', /should not have been published/, ({ history }) => (history.restores = 0)],
    [
      'nothing-doubled',
      /was published again/,
      ({ history: { actual }, block }) =>
        actual.published.push(
          ...['a', 'b'].map((MessageId) => ({ ...block, headers: { ...block.headers, MessageId } })),
        ),
    ],
    [
      'nothing-doubled',
      /was published again/,
      ({ history: { actual }, before }) =>
        actual.published.push({
          ...reworded(before, { Version: RAISED + 9 }),
          headers: { ...before.headers, MessageId: 'b' },
        }),
    ],
    ['same-result', /version is 1, not/, ({ user }) => (user.version = 1)],
    ['keys-in-order', /version 1 came after/, ({ history, before }) => announce(history, before, 1)],

    ['true-recovery', /consumers hold .*, not .*Blocked/, ({ history }) => history.actual.published.splice(-2)],
    ['true-recovery', /announced nothing new/, ({ history, snapshot }) => announce(history, snapshot, RAISED + 9)],
    ['true-recovery', /past, or never was/, ({ history, before }) => announce(history, before, RAISED + 9)],
    [
      'true-recovery',
      /past, or never was/,
      ({ history, snapshot }) => announce(history, reworded(snapshot, { Email: 'a@b.example' }), RAISED + 9),
    ],

    [
      'never-unblocked',
      /was Blocked, and version \d+ showed them as/,
      ({ history, before, snapshot }) =>
        [before, snapshot].forEach((sent, n) => announce(history, sent, RAISED + 8 + n)),
    ],
    [
      'never-unblocked',
      /local was blocked in PIN, and version \d+ showed them as Active/,
      ({ history: { pin }, before }) =>
        pin.published.push({ ...reworded(before, { Status: 'Active', Version: RAISED }), key: 'local' }),
    ],
    ['never-unblocked', /consumers lack PIN's block of local/, ({ history }) => history.pin.published.pop()],
  ])('%s reports %s', (checker, violation, doctor) => {
    const restored = restoredHistory();
    doctor(restored);
    expect(check(restored.history)[checker]).toContainEqual(expect.stringMatching(violation));
  });
});

describe('with talent-blocks', () => {
  /** A user whose last event is a block, and who had a snapshot before it. */
  function overtakenHistory() {
    const history = setOvertakenAside(soundHistory());
    const { published } = history.overtaken;
    const [snapshot, block] = [...Map.groupBy(published, ({ key }) => key).values()]
      .find((own) => own.at(-1)!.headers.EventType!.endsWith('blocked'))!
      .slice(-2);
    const user = history.actual.tables.users.find(({ key }) => key === block.key);
    const again = (sent, MessageId) =>
      published.push({ ...reworded(sent, { Version: 99 }), headers: { ...sent.headers, MessageId } });
    return { history, published, snapshot, block, user, again };
  }

  test('a sound history passes', () => expect(failing(overtakenHistory().history)).toEqual([]));

  test.each([
    ['early-blocks', /was published twice/, ({ again, block }) => again(block, 'again')],
    ['early-blocks', /version 99 blocked them again/, ({ again, block }) => again(block, 'again')],
    ['early-blocks', /was Blocked, and version 99 showed them as/, ({ again, snapshot }) => again(snapshot, 'old')],
    ['early-blocks', /consumers hold/, ({ published, block }) => published.splice(published.indexOf(block), 1)],
    ['same-result', /status is "Active", not "Blocked"/, ({ user }) => (user.status = 'Active')],
  ])('%s reports %s', (checker, violation, doctor) => {
    const overtaken = overtakenHistory();
    doctor(overtaken);
    expect(check(overtaken.history)[checker]).toContainEqual(expect.stringMatching(violation));
  });
});

test.each(Object.keys(CUTS))('the comparison can still be cut out of %s', (file) => {
  const source = readFileSync(join(checkout, file), 'utf8');
  expect(cutComparison(file, source)).not.toBe(source);
  expect(() => cutComparison(file, '')).toThrow(/no longer has/);
});
