const TEXT_OID = 25;
const UUID_OID = 2950;
const HEADER_BYTES = 20;
const MAX_UTF8_BYTES_PER_UNIT = 3;
/** Up to this length, a loop copies ASCII sooner than a call into Node does. */
const SHORT_TEXT = 48;
const DASH = 0x2d;
/** By character code, a hex digit's value. Any other character makes a byte negative. */
const DIGITS = Int16Array.from({ length: 128 }, (_, code) => {
  const value = parseInt(String.fromCharCode(code), 16);
  return Number.isNaN(value) ? -256 : value;
});

/** A `text[]` parameter in Postgres's binary form, which neither side has to escape or parse. */
export function textArray(values: readonly (string | Buffer | null)[]): Buffer {
  let rest = 0;
  for (const value of values) rest += 4 + (value?.length ?? 0);
  let buffer = startArray(TEXT_OID, values.length, rest);
  let end = HEADER_BYTES;
  for (const value of values) {
    let length = typeof value === 'string' ? copyAscii(value, buffer, end + 4) : (value?.copy(buffer, end + 4) ?? -1);
    rest -= 4 + (value?.length ?? 0);
    if (length === undefined) {
      const most = end + 4 + value!.length * MAX_UTF8_BYTES_PER_UNIT + rest;
      if (most > buffer.length) buffer = Buffer.concat([buffer.subarray(0, end)], most + rest);
      length = buffer.write(value as string, end + 4);
    }
    writeLength(buffer, end, length);
    end += 4 + Math.max(length, 0);
  }
  return buffer.subarray(0, end);
}

/**
 * The same for a `uuid[]`, since Postgres takes half a microsecond to parse each from text. If one is spelled in an
 * unusual way, or is no uuid, they stay text for Postgres to judge.
 */
export function uuidArray(values: readonly (string | null)[]): Buffer | readonly (string | null)[] {
  const buffer = startArray(UUID_OID, values.length, values.length * 20);
  let end = HEADER_BYTES;
  for (const value of values) {
    writeLength(buffer, end, value === null ? -1 : 16);
    end += 4;
    if (value === null) continue;
    const hasDashes = value.length === 36;
    if (!hasDashes && value.length !== 32) return values;
    for (let index = 0, at = 0; index < 16; index++, at += 2) {
      if (hasDashes && index >= 4 && index <= 10 && index % 2 === 0 && value.charCodeAt(at++) !== DASH) return values;
      const byte = (DIGITS[value.charCodeAt(at)] ?? -256) * 16 + (DIGITS[value.charCodeAt(at + 1)] ?? -256);
      if (byte < 0) return values;
      buffer[end++] = byte;
    }
  }
  return buffer.subarray(0, end);
}

function startArray(elementType: number, length: number, bytes: number): Buffer {
  const buffer = Buffer.allocUnsafe(HEADER_BYTES + bytes);
  // One dimension, may hold nulls, element type, length, lower bound.
  [1, 1, elementType, length, 1].forEach((field, index) => buffer.writeInt32BE(field, index * 4));
  return buffer;
}

/** Returns the length, or nothing unless the text is short and ASCII. */
function copyAscii(text: string, buffer: Buffer, start: number): number | undefined {
  if (text.length > SHORT_TEXT) return undefined;
  for (let index = 0; index < text.length; index++) {
    const code = text.charCodeAt(index);
    if (code > 0x7f) return undefined;
    buffer[start + index] = code;
  }
  return text.length;
}

function writeLength(buffer: Buffer, at: number, length: number): void {
  buffer[at] = length >> 24;
  buffer[at + 1] = length >> 16;
  buffer[at + 2] = length >> 8;
  buffer[at + 3] = length;
}
