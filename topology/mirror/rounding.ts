/** What Postgres would round or cut off without a word. */
import type { FoundColumn } from '../../state/tables/catalog.ts';
import { canonicalOf } from '../../state/tables/value-text.ts';

/** The text may be that of an array. */
type Test = (text: string, column: FoundColumn) => boolean;

const NUMBERS = /(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?/gi;
const ALL_FIELDS = 0x7fff;
/** A number with no exponent, and no zeros at the end of its fraction. */
const plain = canonicalOf({ base: 'numeric' });
const digitsOf = (number: string) => number.replace(/^[0.]+|\.|e.*/gi, '').replace(/(?<!0)0+$/, '');

/** Of a `numeric` or `money`, if it has one. */
export function scaleOf({ base, modifier }: FoundColumn): number | undefined {
  return base === 'money' ? 2 : modifier < 0 ? undefined : (((modifier - 4) & 0x7ff) ^ 1024) - 1024;
}

/** As `interval day`, which drops the rest of any value. */
export function lacksFields({ modifier }: FoundColumn): boolean {
  return modifier >= 0 && modifier >> 16 !== ALL_FIELDS;
}

function hasMoreDecimals(number: string, scale: number): boolean {
  if (scale >= 0 && !/e/i.test(number) && (number.split('.')[1]?.length ?? 0) <= scale) return false;
  const [whole = '', fraction = ''] = plain(number).split('.');
  return scale < 0 ? /[1-9]/.test(whole.slice(scale) + fraction) : fraction.length > scale;
}

const decimal: Test = (text, column) => {
  const scale = scaleOf(column);
  return scale !== undefined && (text.match(NUMBERS)?.some((number) => hasMoreDecimals(number, scale)) ?? false);
};

/** A float keeps a number if it is right in each digit that is given. So a `real` keeps 19.99, and not 16777217. */
const real: Test = (text) =>
  text.match(NUMBERS)?.some((number) => {
    const [given, { length }] = [Number(number), digitsOf(number)];
    const lastPlace = 10 ** (Number(given.toExponential().split('e')[1]) + 1 - length);
    return Math.abs(Math.fround(given) - given) > 0.501 * lastPlace;
  }) ?? false;

const double: Test = (text) =>
  text.length > 15 &&
  (text.match(NUMBERS)?.some((number) => {
    const [given, digits] = [Number(number), digitsOf(number)];
    const spellings = [String(given), given.toPrecision(Math.min(digits.length, 100) || 1)];
    return !spellings.some((spelling) => digitsOf(spelling) === digits);
  }) ??
    false);

/** No column keeps more than microseconds, so those count as all of a time. */
const seconds: Test = (text, { modifier }) => {
  const precision = modifier & 0xffff;
  return precision < 6 && new RegExp(`\\.\\d{${precision}}\\d*[1-9]`).test(text);
};

/** By a column's `baseName`. */
const ROUNDS: Readonly<Record<string, Test>> = {
  numeric: decimal,
  money: decimal,
  float4: real,
  vector: real,
  float8: double,
  date: (text) => /\d[T ](?=\d\d:)[0:.]*[1-9]/.test(text),
  time: (text, column) => seconds(text, column) || /[+-][0:]*[1-9]/.test(text),
  timetz: seconds,
  timestamp: seconds,
  timestamptz: seconds,
  interval: seconds,
  // Any other text that is too long is refused.
  varchar: (text, { modifier }) => modifier >= 0 && text.endsWith(' ') && Array.from(text).length > modifier - 4,
};

export const wouldRound: Test = (text, column) => ROUNDS[column.baseName]?.(text, column) ?? false;
