const LAST_TIME = 2 ** 48 - 1;
const DIGITS = Buffer.from('0123456789abcdef');
/** Each id is spelled here. Joining its pieces as strings takes longer than its digest does. */
const id = Buffer.from('00000000-0000-7000-8000-000000000000');
const TIME_PLACES = [12, 11, 10, 9, 7, 6, 5, 4, 3, 2, 1, 0];
const DIGIT_PLACES = [15, 16, 17, 19, 20, 21, 22, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35];

/** The UUID v7 of a time in milliseconds and of 19 or more hex digits, which are random or a digest. */
export function uuidV7(time: number, digits: string): string {
  let rest = Math.min(Math.max(time, 0), LAST_TIME);
  for (const place of TIME_PLACES) {
    id[place] = DIGITS[rest & 0xf]!;
    rest = Math.floor(rest / 16);
  }
  for (let index = 0; index < DIGIT_PLACES.length; index++) id[DIGIT_PLACES[index]!] = digits.charCodeAt(index);
  id[19] = DIGITS[8 + (parseInt(digits[3]!, 16) % 4)]!;
  return id.toString('latin1');
}
