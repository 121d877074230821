import * as fc from 'fast-check';
import { parsePhoneNumberFromString } from 'libphonenumber-js/max';
import { toE164 } from '../../../identity/talent-sync/phone.ts';

function byLibrary(typed: string) {
  const number = parsePhoneNumberFromString(typed.trim(), 'RU');
  return number?.isValid() ? number.number : null;
}

test.each([
  ...['8 (916) 123-45-67', '79161234567', '9161234567', '+7 916 123 45 67'].map((typed) => [typed, '+79161234567']),
  ['+7 701 123 45 67', '+77011234567'],
  ['+375 29 123-45-67', '+375291234567'],
  ['7916123456', null],
  ['+7 000 000-00-00', null],
  ['', null],
])('%j is %j', (typed, number) => {
  expect(toE164(typed, 'RU')).toBe(number);
});

test('the fast path agrees with libphonenumber on every mobile code', () => {
  const numbers = Array.from({ length: 100 }, (_, code) => `8${900 + code}1234567`);
  expect(numbers.map((typed) => toE164(typed, 'RU'))).toEqual(numbers.map(byLibrary));
});

test('the fast path agrees with libphonenumber on any spelling', async () => {
  const typed = fc.stringMatching(/^(\+7|7|8|\+8|\+)?[ (-]{0,2}[89]\d\d[ )-]{0,2}\d{3}[ -]?\d\d[ -]?(\d\d|\d{1,3})$/);
  await fc.assert(
    fc.property(typed, (text) => toE164(text, 'RU') === byLibrary(text)),
    { seed: 1, numRuns: 3000 },
  );
});
