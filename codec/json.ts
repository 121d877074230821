export { stringify } from '../core/stored-json.ts';

const utf8 = new TextDecoder('utf-8', { fatal: true });
const SCHEMA_REGISTRY_FRAME_BYTES = 5;

/** A value's text, without Schema Registry framing or a byte order mark. Throws if it is not UTF-8. */
export function textOf(value: Buffer): string {
  return utf8.decode(value[0] === 0 ? value.subarray(SCHEMA_REGISTRY_FRAME_BYTES) : value);
}

/** Like `JSON.parse` but slower, and integers that a number would round become bigints. */
export function parseExactly(text: string): unknown {
  return JSON.parse(text, (_key, value: unknown, context?: { source?: string }) =>
    typeof value === 'number' && !Number.isSafeInteger(value) && /^-?\d{16,40}$/.test(context?.source ?? '')
      ? BigInt(context?.source ?? '')
      : value,
  );
}
