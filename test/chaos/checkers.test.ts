import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { TALENT_USERS, USERS } from '../../identity/topics.ts';
import { checkout } from '../services/host.ts';
import { check } from './checkers/index.ts';
import { cutComparison, CUTS } from './cuts.ts';
import { setOvertakenAside } from './overtaken.ts';
import { announce, RAISED, RESTORE, restoredHistory, soundHistory } from './sound-history.ts';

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
const withId = (sent, MessageId) => ({ ...sent, headers: { ...sent.headers, MessageId } });
const republish = ({ published }, headers) =>
  published.push({ ...reworded(published[0], {}), key: 'other', headers: { ...published[0].headers, ...headers } });

test('a sound history passes, also with the repeats that a relay may send', () => {
  const history = soundHistory();
  expect(failing(history)).toEqual([]);
  history.actual.published.push(...history.actual.published);
  history.actual.dlq.push(...history.actual.dlq);
  history.outputs.push(...history.outputs);
  expect(failing(history)).toEqual([]);
});

test.each([
  ['nothing-lost', /@\d+ was never handled/, ({ actual }) => actual.inbox.delete([...actual.inbox][50])],
  ['nothing-lost', /was never published/, ({ actual }) => actual.published.splice(secondOfAUser(actual), 1)],

  ['nothing-doubled', /should not have been published/, ({ actual }) => republish(actual, { MessageId: 'new' })],
  ['nothing-doubled', /inbox should not hold/, ({ actual }) => actual.inbox.add('0'.repeat(32))],
  ['nothing-doubled', /DLQ records were written/, (history) => history.dlqRowsWritten++],

  ['one-id', /t2 was repeated with other content/, ({ outputs }) => (outputs[0].headers.MessageId = 't2')],
  ['one-id', /is both r2 and again/, ({ outputs }) => outputs.push(withId(outputs[1], 'again'))],

  [
    'newest-last',
    /ends with version 2, not/,
    ({ actual }) => actual.published.push(actual.published[secondOfAUser(actual)]),
  ],
  ['newest-last', /gone ends with the event of e3, not of e4/, ({ outputs }) => outputs.push(outputs[4])],

  [
    'keys-in-order',
    /version 1 came after 2/,
    ({ actual }) => actual.published.unshift(actual.published[secondOfAUser(actual)]),
  ],
  [
    'keys-in-order',
    /is in partitions/,
    ({ actual }) => actual.published.push({ ...actual.published.at(-1), partition: 4 }),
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

  ['both-holds', /Talent still holds local/, ({ pin }) => (pin.users[0].talent_holds = true)],
  ['both-holds', /Talent does not hold local/, ({ pin }) => (pin.expected[0].talent_holds = true)],
  ['both-holds', /PIN still holds local/, ({ pin }) => (pin.changes[0].action = 'unblock')],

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

  ['exact-tills', /holds 100, not 107/, ({ shared }) => (shared.tills[0].cents = 100)],
  ['exact-tills', /holds nothing, not 107/, ({ shared }) => shared.tills.pop()],
  ['exact-tills', /till back holds 5, not 0/, ({ shared }) => shared.tills.push({ key: 'back', cents: 5 })],

  // A sale was charged as before the tag was inserted, changed or deleted.
  ['current-prices', /charged is 104, not 153/, ({ shared }) => shared.tagChanges[0].sold--],
  ['current-prices', /charged is 104, not 106/, ({ shared }) => shared.tagChanges[1].sold--],
  ['current-prices', /charged is 104, not 53/, ({ shared }) => shared.tagChanges[2].sold--],

  ['signs-mended', /lit is false/, ({ shared }) => (shared.signs[0].lit = false)],
  ['signs-mended', /shop-0 is missing/, ({ shared }) => shared.signs.shift()],
  ['signs-mended', /shop-1 should not exist/, ({ shared }) => shared.signs.push({ key: 'shop-1', lit: true })],

  ['versions-kept', /raised to version 11, and then had 2/, ({ shared }) => (shared.raises[1].found = 2)],
  ['versions-kept', /raised to version 22, and then had 13/, ({ shared }) => (shared.versions[0].version = 13)],

  ['sessions-revoked', /ann was shut out/, ({ shared }) => shared.outlived.push('ann')],

  ['entries-in-order', /total kept: digest is 70, not 250/, ({ totals }) => (totals[0].digest = 70)],
  ['entries-in-order', /total gone should not exist/, ({ totals }) => totals.push({ key: 'gone', digest: 3 })],

  ['orders-in-time', /order paid: status is "expired"/, ({ orders }) => (orders[0].status = 'expired')],
  ['orders-in-time', /order unpaid: status is "placed"/, ({ orders }) => (orders[1].status = 'placed')],
  ['orders-in-time', /cents is 8, not 15/, ({ orders }) => (orders[0].cents = 8)],
  [
    'orders-in-time',
    /receipt of paid is there 2 times/,
    ({ outputs }) => outputs.push(withId({ ...outputs[1], key: 'paid' }, 'x')),
  ],

  ['gaps-reported', /sample at 4 was passed over in silence/, ({ samples }) => samples.stored.delete(4)],
  ['gaps-reported', /expiry up to 4 was never reported/, ({ samples }) => samples.expiries.push(4)],
  ['gaps-reported', /no expiry explains the gap from 1 to 5/, ({ samples }) => samples.gaps.push({ from: 1, to: 5 })],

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

test("a key's events that first appear out of turn are reported", () => {
  const history = soundHistory();
  history.outputs.unshift(history.outputs[3]);
  expect(check(history)['entries-in-order']).toContainEqual(expect.stringMatching(/1 of kept: cause is "e2"/));
});

describe('after a restore', () => {
  /** The last event of a user again, under a version that consumers drop. It comes before the recovery's announcements. */
  const redo = ({ history: { actual }, before }, timestamp = RESTORE.from) =>
    actual.published.splice(-2, 0, { ...withId(reworded(before, { Version: 1 }), 'again'), timestamp });
  const opened = ({ before }, headers = {}) => ({
    ...reworded(before, { Status: 'Active', Version: RAISED }),
    key: 'local',
    headers: { ...before.headers, ...headers },
  });
  const reuseVersion = ({ history: { pin } }, timestamp) =>
    pin.published.push({
      ...pin.published[0],
      headers: { ...pin.published[0].headers, MessageId: 'b', CorrelationId: 'b' },
      timestamp,
    });

  test('withheld events, raised versions, announcements and reused versions pass within its window', () => {
    const restored = restoredHistory();
    reuseVersion(restored, RESTORE.to);
    expect(failing(restored.history)).toEqual([]);
    redo(restored);
    expect(check(restored.history)['nothing-doubled']).toEqual([]);
  });

  test('an announcement with nothing new passes behind a stale record', () => {
    const { history, before, snapshot } = restoredHistory();
    history.actual.published.push(before);
    announce(history, snapshot, RAISED + 9);
    expect(check(history)).toMatchObject({ 'true-recovery': [], 'newest-last': [] });
  });

  test('an unblock that it lost need not be repeated', () => {
    const { history } = restoredHistory();
    history.pin.changes.push({ userId: 'local', action: 'unblock', askedAt: 3, doneAt: RESTORE.backedUpAt });
    expect(failing(history)).toEqual([]);
    history.pin.changes[1].doneAt--;
    expect(check(history)['both-holds']).toEqual(['PIN still holds local']);
  });

  test.each([
    ['nothing-lost', /was never published/, ({ history }) => history.withheld.clear()],
    [
      'nothing-doubled',
      /should not have been published/,
      ({ history }) => (history.actual.published.at(-1).timestamp = RESTORE.to + 1),
    ],
    ['nothing-doubled', /was published again/, (restored) => redo(restored, RESTORE.to + 1)],
    ['keys-in-order', /version 1 came after 1/, (restored) => reuseVersion(restored, RESTORE.to + 1)],
    ['same-result', /version is \d{13}, not/, ({ user }) => (user.version = RESTORE.to + 5000)],
    ['one-id', /is both/, ({ history, before }) => history.actual.published.push(withId(before, 'again'))],
    ['newest-last', /ends with version 2/, ({ history, before }) => history.actual.published.push(before)],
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
      'both-holds',
      /local was blocked in PIN, and version \d+ showed them as Active/,
      (restored) => restored.history.pin.published.push(opened(restored)),
    ],
    [
      'both-holds',
      /local was blocked by Talent, and version \d+ showed them as Active/,
      (restored) => {
        const { input, pin } = restored.history;
        const talent = { topic: TALENT_USERS, key: 'local', timestamp: 0 };
        input.push({ ...talent, headers: { EventType: 'UserUnblockedEvent' }, value: '{"Version":1}' });
        input.push({ ...talent, headers: { MessageId: 'pin' }, value: '{"Version":2}' });
        pin.published.push(opened(restored));
      },
    ],
    ['both-holds', /database lost PIN's block of local/, ({ history }) => (history.pin.users[0].status = 'Active')],
    [
      'both-holds',
      /local is Active, against their holds/,
      ({ history: { pin } }) => {
        pin.users[0].status = 'Active';
        pin.expected[0].talent_holds = true;
      },
    ],
    ['both-holds', /consumers lack the block of local/, ({ history }) => history.pin.published.pop()],
  ])('%s reports %s', (checker, violation, doctor) => {
    const restored = restoredHistory();
    doctor(restored);
    expect(check(restored.history)[checker]).toContainEqual(expect.stringMatching(violation));
  });
});

describe('where blocks overtake', () => {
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
