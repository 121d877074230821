import { randomUUID } from 'node:crypto';

let prefix = '';
let prefixTime = 0;

/** The time in front of a v4's variant and random bits. The `uuid` package takes 5 µs, asking the system each time. */
export function uuidV7(): string {
  const now = Date.now();
  if (now !== prefixTime) {
    const hex = now.toString(16).padStart(12, '0');
    prefix = `${hex.slice(0, 8)}-${hex.slice(8)}-7`;
    prefixTime = now;
  }
  return prefix + randomUUID().slice(15);
}
