// The library's murmur2 works in BigInts, and takes about as long as encoding the whole record.
import { crc32 } from 'node:zlib';
import type { StoredContent } from '../../core/record.ts';

/** `murmur2` is the default of Java clients, and `crc32` that of librdkafka and .NET. */
export type Partitioner = 'murmur2' | 'crc32';

const SEED = 0x9747b28c;
const MULTIPLIER = 0x5bd1e995;

/** The partition, of `count`, that a key belongs to. */
export function partitionOf(key: Buffer | string, count: number, partitioner: Partitioner): number {
  const bytes = typeof key === 'string' ? Buffer.from(key) : key;
  return partitionOfKeyIn({ bytes, keyStart: 0, keyEnd: bytes.length }, count, partitioner);
}

/** The same for a key that lies among other bytes. */
export function partitionOfKeyIn(
  { bytes, keyStart, keyEnd }: Pick<StoredContent, 'bytes' | 'keyStart' | 'keyEnd'>,
  count: number,
  partitioner: Partitioner,
): number {
  if (partitioner === 'crc32') return crc32(bytes.subarray(keyStart, keyEnd)) % count;
  return (murmur2(bytes, keyStart, keyEnd) & 0x7fffffff) % count;
}

function murmur2(bytes: Buffer, start: number, end: number): number {
  const length = end - start;
  const rest = length % 4;
  const whole = end - rest;
  let hash = SEED ^ length;
  for (let at = start; at < whole; at += 4) {
    const word = Math.imul(bytes.readInt32LE(at), MULTIPLIER);
    hash = Math.imul(hash, MULTIPLIER) ^ Math.imul(word ^ (word >>> 24), MULTIPLIER);
  }
  if (rest > 0) hash = Math.imul(hash ^ bytes.readUIntLE(whole, rest), MULTIPLIER);
  hash = Math.imul(hash ^ (hash >>> 13), MULTIPLIER);
  return hash ^ (hash >>> 15);
}
