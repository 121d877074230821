import { RoundTrips } from './round-trips.ts';

function message(type, body = '') {
  const bytes = Buffer.from(`${type}....${body}`);
  bytes.writeInt32BE(4 + body.length, type.length);
  return bytes;
}
const query = (text) => message('Q', `${text}\0`);
const parse = (name, text) => message('P', `${name}\0${text}\0`);
const execute = (name) => Buffer.concat([message('B', `\0${name}\0`), message('E'), message('S')]);
const ready = (states) => Buffer.concat([...states].map((state) => message('Z', state)));

test('a batch is charged with its failed tries, and not with the pieces of one request or with polls', () => {
  const trips = new RoundTrips(/accounts/);
  const { sent, answered } = trips.watchConnection();
  const exchange = (requests, ...answers) => {
    sent(Buffer.concat(requests));
    answered(Buffer.concat(answers));
  };
  exchange([message('', 'start')], ready('I'));
  exchange([query('BEGIN'), parse('s1', 'INSERT INTO pin_stream.inbox'), execute('s1')], message('E'), ready('TE'));
  exchange([query('ROLLBACK')], ready('I'));
  exchange([query('SELECT FROM accounts')], ready('I'));
  exchange([query('DELETE FROM pin_stream.inbox')], ready('I'));
  expect(trips.take()).toEqual({ batches: 0, ofBatches: 3, ofOthers: 1 });

  const whole = Buffer.concat([query('BEGIN'), execute('s1'), query('COMMIT')]);
  exchange([whole.subarray(0, 15)], ready('T'));
  exchange([whole.subarray(15)], ready('TI'));
  expect(trips.take()).toEqual({ batches: 1, ofBatches: 1, ofOthers: 0 });
});
