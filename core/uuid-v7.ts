const LAST_TIME = 2 ** 48 - 1;
const BYTES = Array.from({ length: 256 }, (_, byte) => byte.toString(16).padStart(2, '0'));
/** The low 16 bits. `toString(16)` of a whole time takes as long as the digest. */
const hex = (number: number) => BYTES[(number >>> 8) & 0xff]! + BYTES[number & 0xff]!;

/** The UUID v7 of a time in milliseconds and of 19 or more hex digits, which are random or a digest. */
export function uuidV7(time: number, digits: string): string {
  const at = Math.min(Math.max(time, 0), LAST_TIME);
  const variant = '89ab'[parseInt(digits[3]!, 16) % 4]!;
  return `${hex(at / 2 ** 32)}${hex(at / 2 ** 16)}-${hex(at)}-7${digits.slice(0, 3)}-${variant}${digits.slice(4, 7)}-${digits.slice(7, 19)}`;
}
