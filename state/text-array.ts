const TEXT_OID = 25;
const UUID_OID = 2950;
const HEADER_BYTES = 20;
const MAX_UTF8_BYTES_PER_UNIT = 3;

/** A `text[]` parameter in Postgres's binary form, which neither side has to escape or parse. */
export function textArray(values: readonly (string | Buffer | null)[]): Buffer {
  let capacity = HEADER_BYTES;
  for (const value of values)
    capacity += 4 + (typeof value === 'string' ? value.length * MAX_UTF8_BYTES_PER_UNIT : (value?.length ?? 0));
  const buffer = Buffer.allocUnsafe(capacity);
  writeHeader(buffer, TEXT_OID, values.length);
  let end = HEADER_BYTES;
  for (const value of values) {
    const length = typeof value === 'string' ? buffer.write(value, end + 4) : (value?.copy(buffer, end + 4) ?? -1);
    buffer.writeInt32BE(length, end);
    end += 4 + Math.max(length, 0);
  }
  return buffer.subarray(0, end);
}

/** The same for a `uuid[]` of digests. Postgres takes half a microsecond to parse each from text. */
export function digestArray(digests: readonly string[]): Buffer {
  const buffer = Buffer.allocUnsafe(HEADER_BYTES + digests.length * 20);
  writeHeader(buffer, UUID_OID, digests.length);
  // Each has its length, 16, in front.
  const end = HEADER_BYTES + buffer.write(['', ...digests].join('00000010'), HEADER_BYTES, 'hex');
  if (end !== buffer.length) throw new Error('An inbox id is not 32 hex digits');
  return buffer;
}

function writeHeader(buffer: Buffer, elementType: number, length: number): void {
  // One dimension, may hold nulls, element type, length, lower bound.
  [1, 1, elementType, length, 1].forEach((field, index) => buffer.writeInt32BE(field, index * 4));
}
