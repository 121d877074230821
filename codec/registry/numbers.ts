/** JSON for a decoded value. A bigint keeps its digits, and a float never passes for a long or turns into null. */
export function toJson(value: unknown): string {
  return JSON.stringify(value, (_name, part: unknown) => {
    if (typeof part === 'bigint') return JSON.rawJSON(String(part));
    if (typeof part !== 'number' || Math.abs(part) <= Number.MAX_SAFE_INTEGER) return part;
    return Number.isFinite(part) ? JSON.rawJSON(part.toExponential()) : String(part);
  });
}

/** The digits of a decimal that is stored as a big-endian integer in two's complement. */
export function spellDecimal(unscaled: Buffer, scale: number): string {
  const value = BigInt.asIntN(unscaled.length * 8, BigInt(`0x0${unscaled.toString('hex')}`));
  const digits = String(value < 0n ? -value : value).padStart(scale + 1, '0');
  return `${value < 0n ? '-' : ''}${scale > 0 ? `${digits.slice(0, -scale)}.${digits.slice(-scale)}` : digits}`;
}
