const TEXT_OID = 25;
const HEADER_BYTES = 20;
const MAX_UTF8_BYTES_PER_UNIT = 3;
const NEEDS_ESCAPE = /["\\]/;

/** A `text[]` parameter in Postgres's binary form, which neither side has to escape or parse. */
export function textArray(values: readonly (string | Buffer | null)[]): Buffer {
  let capacity = HEADER_BYTES;
  for (const value of values)
    capacity += 4 + (typeof value === 'string' ? value.length * MAX_UTF8_BYTES_PER_UNIT : (value?.length ?? 0));
  const buffer = Buffer.allocUnsafe(capacity);
  // One dimension, may hold nulls, element type, length, lower bound.
  [1, 1, TEXT_OID, values.length, 1].forEach((field, index) => buffer.writeInt32BE(field, index * 4));
  let end = HEADER_BYTES;
  for (const value of values) {
    const length = typeof value === 'string' ? buffer.write(value, end + 4) : (value?.copy(buffer, end + 4) ?? -1);
    buffer.writeInt32BE(length, end);
    end += 4 + Math.max(length, 0);
  }
  return buffer.subarray(0, end);
}

/** An array parameter as text, whose type Postgres infers from the statement. */
export function untypedArray(values: readonly (string | null)[]): string {
  const isSimple = values.length > 0 && values.every((value) => value !== null && !NEEDS_ESCAPE.test(value));
  return isSimple ? `{"${values.join('","')}"}` : `{${values.map(arrayElement).join(',')}}`;
}

export function arrayElement(text: string | null): string {
  return text === null ? 'NULL' : `"${text.replace(/["\\]/g, '\\$&')}"`;
}
