import { USERS } from '../../identity/topics.ts';
import { check } from './checkers/index.ts';
import { modelEffects } from './reference/model.ts';
import { planStream } from './stream.ts';

const stream = planStream(1, 1000);
const input = [...stream.founding, ...stream.rest.take(1000)].map((sent, offset) => ({
  ...sent,
  partition: 0,
  offset,
}));

function soundHistory() {
  const actual = modelEffects(input, stream.holders);
  actual.published.forEach((sent, index) => (sent.headers.MessageId = `out-${index}`));
  return {
    input,
    actual,
    expected: modelEffects(input, stream.holders),
    dlqRowsWritten: actual.letters.length,
    unsentEvents: 0,
    offsets: [{ topic: 'in', committed: { 0: 7, 1: 3 }, ends: { 0: 7, 1: 3 } }],
    exits: [
      { asked: 'SIGKILL', code: null, signal: 'SIGKILL', lastWords: '' },
      { asked: 'SIGTERM', code: 0, signal: null, lastWords: '' },
    ],
  };
}

const failing = (history) => Object.entries(check(history)).filter(([, found]) => found.length > 0);
const secondOfAUser = ({ published }) =>
  published.findIndex(({ topic, value }) => topic === USERS && JSON.parse(value).Version === 2);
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

  ['caught-up', /in\/1 has a lag of 3/, ({ offsets }) => delete offsets[0].committed[1]],
  ['caught-up', /in\/0 has a lag of -1/, ({ offsets }) => offsets[0].committed[0]++],
  ['caught-up', /outbox holds 2 events/, (history) => (history.unsentEvents = 2)],
  ['caught-up', /no progress/, (history) => (history.stall = 'no progress')],

  ['workers-stay-up', /ended by itself, with code 0/, ({ exits }) => exits.push({ code: 0, signal: null })],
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
