import { Random } from '../../index.ts';

export { Random };
export const { hash } = Random;

const HEX_BYTES = Array.from({ length: 256 }, (_, byte) => byte.toString(16).padStart(2, '0'));
const hex16 = (bits: number) => HEX_BYTES[(bits >>> 8) & 0xff]! + HEX_BYTES[bits & 0xff]!;

/** A version 7 UUID of the time given. Its last 32 bits differ for each index of a seed. */
export function uuidAt(time: number, seed: number, index: number): string {
  const last = hash(seed, index);
  const middle = hash(~seed, last);
  const when = `${hex16(time / 2 ** 32)}${hex16(time / 2 ** 16)}-${hex16(time)}`;
  const marked = `${hex16(0x7000 | (middle >>> 20))}-${hex16(0x8000 | (hash(middle, 1) >>> 18))}`;
  return `${when}-${marked}-${hex16(middle)}${hex16(last >>> 16)}${hex16(last)}`;
}
