// The client library's encoder allocates a Buffer for every field, which costs several times the CPU of this one.
import { crc32c } from '@platformatic/kafka';
import { BATCH, BATCH_MAGIC } from '../../core/kafka/batch-layout.ts';
import type { OutboundRecord } from '../../core/record.ts';

type Field = Buffer | string | null;

/**
 * One uncompressed batch of the first of `records`: as many as fit in `maxBytes`, and at least one.
 * `now` is the timestamp of those that have none.
 */
export function encodeBatch(
  records: readonly OutboundRecord[],
  maxBytes: number,
  now: number,
): { bytes: Buffer; count: number } {
  const timeOf = ({ timestamp }: OutboundRecord) => Math.trunc(timestamp ?? now);
  const baseTimestamp = timeOf(records[0]!);
  let maxTimestamp = baseTimestamp;
  let total: number = BATCH.records;
  const sizes: number[] = [];
  for (const record of records) {
    const size = recordSize(record, timeOf(record) - baseTimestamp, sizes.length);
    if (sizes.length > 0 && total + varintSize(size) + size > maxBytes) break;
    total += varintSize(size) + size;
    maxTimestamp = Math.max(maxTimestamp, timeOf(record));
    sizes.push(size);
  }

  const bytes = Buffer.allocUnsafe(total);
  let at: number = BATCH.records;
  for (let index = 0; index < sizes.length; index++) {
    const record = records[index]!;
    at = writeVarint(bytes, at, sizes[index]!);
    bytes[at++] = 0; // Attributes
    at = writeVarint(bytes, at, timeOf(record) - baseTimestamp);
    at = writeVarint(bytes, at, index);
    at = writeField(bytes, writeField(bytes, at, record.key), record.value);
    at = writeVarint(bytes, at, record.headers.length);
    for (const header of record.headers) at = writeField(bytes, writeField(bytes, at, header[0]), header[1]);
  }

  bytes.fill(0xff, 0, BATCH.records); // -1: no leader epoch, producer id, producer epoch or sequence
  bytes.writeBigInt64BE(0n, BATCH.baseOffset);
  bytes.writeInt32BE(total - BATCH.leaderEpoch, BATCH.length);
  bytes.writeInt8(BATCH_MAGIC, BATCH.magic);
  bytes.writeInt16BE(0, BATCH.attributes);
  bytes.writeInt32BE(sizes.length - 1, BATCH.lastOffsetDelta);
  bytes.writeBigInt64BE(BigInt(baseTimestamp), BATCH.baseTimestamp);
  bytes.writeBigInt64BE(BigInt(maxTimestamp), BATCH.maxTimestamp);
  bytes.writeInt32BE(sizes.length, BATCH.recordCount);
  bytes.writeUInt32BE(crc32c(bytes.subarray(BATCH.attributes)), BATCH.crc);
  return { bytes, count: sizes.length };
}

function recordSize({ key, value, headers }: OutboundRecord, timeDelta: number, index: number): number {
  let size = 1 + varintSize(timeDelta) + varintSize(index) + fieldSize(key) + fieldSize(value);
  for (const header of headers) size += fieldSize(header[0]) + fieldSize(header[1]);
  return size + varintSize(headers.length);
}

function fieldSize(field: Field): number {
  if (field === null) return 1;
  const length = typeof field === 'string' ? Buffer.byteLength(field) : field.length;
  return varintSize(length) + length;
}

function writeField(bytes: Buffer, at: number, field: Field): number {
  if (field === null) return writeVarint(bytes, at, -1);
  const length = typeof field === 'string' ? Buffer.byteLength(field) : field.length;
  const start = writeVarint(bytes, at, length);
  if (typeof field === 'string') bytes.write(field, start);
  else bytes.set(field, start);
  return start + length;
}

function zigzag(value: number): number {
  return value < 0 ? -2 * value - 1 : 2 * value;
}

function varintSize(value: number): number {
  let size = 1;
  for (let rest = zigzag(value); rest >= 128; rest /= 128) size++;
  return size;
}

/** Divides rather than shifts, since the distance between two timestamps can pass 32 bits. */
function writeVarint(bytes: Buffer, start: number, value: number): number {
  let at = start;
  let rest = zigzag(value);
  for (; rest >= 128; rest = Math.floor(rest / 128)) bytes[at++] = (rest & 0x7f) | 0x80;
  bytes[at] = rest;
  return at + 1;
}
