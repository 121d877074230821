import { randomBytes } from 'node:crypto';

/** What follows the version digit: `xxx-Vxxx-xxxxxxxxxxxx`. */
const TAIL_LENGTH = 21;
const TAILS_AT_ONCE = 512;
const VARIANTS = Buffer.from('89ab');
const DASH = 0x2d;

let prefix = '';
let prefixTime = 0;
let tails = '';
let used = 0;

/** The `uuid` package takes 5 µs, asking the system each time. */
export function uuidV7(): string {
  const now = Date.now();
  if (now !== prefixTime) {
    const hex = now.toString(16).padStart(12, '0');
    prefix = [hex.slice(0, 8), hex.slice(8), '7'].join('-');
    prefixTime = now;
  }
  if (used === tails.length) [tails, used] = [randomTails(), 0];
  return prefix + tails.slice(used, (used += TAIL_LENGTH));
}

function randomTails(): string {
  const digits = Buffer.from(randomBytes((TAILS_AT_ONCE * TAIL_LENGTH) / 2).toString('hex'));
  const variants = randomBytes(TAILS_AT_ONCE);
  for (let index = 0; index < TAILS_AT_ONCE; index++) {
    const start = index * TAIL_LENGTH;
    digits[start + 3] = digits[start + 8] = DASH;
    digits[start + 4] = VARIANTS[variants[index]! % 4]!;
  }
  return digits.toString('latin1');
}
