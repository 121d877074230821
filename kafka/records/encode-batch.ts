// The library's encoder allocates a Buffer for every field: 29 µs of CPU for a 900-byte record, against 3 here.
import { compressionsAlgorithms, crc32c } from '@platformatic/kafka';
import { BATCH, BATCH_MAGIC } from './batch-format.ts';
import type { OutboundRecord, StoredContent } from '../../core/record.ts';

export type Compression = keyof typeof compressionsAlgorithms;

/** What an idempotent producer writes on a batch. `sequence` is that of its first record. */
export interface ProducerStamp {
  readonly id: bigint;
  readonly epoch: number;
  readonly sequence: number;
}

type Field = Buffer | string | null;

const NO_PRODUCER: ProducerStamp = { id: -1n, epoch: -1, sequence: -1 };
const LONGEST_VARINT = 10;
const LARGEST_ONE_BYTE_VARINT = 63;
const SPACE = 0x20;
const QUOTE = 0x22;
const COMMA = 0x2c;
const OPEN = 0x5b;
const BACKSLASH = 0x5c;
const CLOSE = 0x5d;

/** Every batch is built here and then copied out, so that text need not be measured first. */
let scratch = Buffer.allocUnsafeSlow(2 ** 16);

/**
 * One batch of the first of `records`: as many as fit in `maxBytes` before compression, and at least one.
 * `now` is the timestamp of those that have none.
 */
export function encodeBatch(
  records: readonly OutboundRecord[],
  maxBytes: number,
  now: number,
  compression: Compression = 'none',
  producer = NO_PRODUCER,
): { bytes: Buffer; count: number } {
  const baseTimestamp = Math.trunc(records[0]!.timestamp ?? now);
  let maxTimestamp = baseTimestamp;
  let size: number = BATCH.records;
  let count = 0;
  for (const record of records) {
    const timestamp = Math.trunc(record.timestamp ?? now);
    const end = writeRecord(size, record, timestamp - baseTimestamp, count);
    if (count > 0 && end > maxBytes) break;
    maxTimestamp = Math.max(maxTimestamp, timestamp);
    size = end;
    count++;
  }

  const plain = scratch.subarray(BATCH.records, size);
  const codec = compressionsAlgorithms[compression];
  const packed = codec.compressSync(plain);
  // Compression that made the batch larger could take it over the limit.
  const shrank = packed.length < plain.length;
  const bytes = Buffer.concat([scratch.subarray(0, BATCH.records), shrank ? packed : plain]);
  bytes.writeBigInt64BE(0n, BATCH.baseOffset);
  bytes.writeInt32BE(bytes.length - BATCH.leaderEpoch, BATCH.length);
  bytes.writeInt32BE(-1, BATCH.leaderEpoch);
  bytes.writeInt8(BATCH_MAGIC, BATCH.magic);
  bytes.writeInt16BE(shrank ? codec.bitmask : 0, BATCH.attributes);
  bytes.writeInt32BE(count - 1, BATCH.lastOffsetDelta);
  bytes.writeBigInt64BE(BigInt(baseTimestamp), BATCH.baseTimestamp);
  bytes.writeBigInt64BE(BigInt(maxTimestamp), BATCH.maxTimestamp);
  bytes.writeBigInt64BE(producer.id, BATCH.producerId);
  bytes.writeInt16BE(producer.epoch, BATCH.producerEpoch);
  bytes.writeInt32BE(producer.sequence, BATCH.baseSequence);
  bytes.writeInt32BE(count, BATCH.recordCount);
  bytes.writeUInt32BE(crc32c(bytes.subarray(BATCH.attributes)), BATCH.crc);
  return { bytes, count };
}

// Each writer takes the position to write at, and returns the position after what it wrote.

function writeRecord(start: number, record: OutboundRecord, timeDelta: number, index: number): number {
  const { stored } = record;
  const body = start + 2;
  reserve(body + 3 * LONGEST_VARINT);
  let at = writeVarint(body, 0); // Attributes
  at = writeVarint(writeVarint(at, timeDelta), index);
  return prefixLength(start, body, (stored && writeStored(at, stored)) ?? writeContent(at, record));
}

function writeContent(start: number, { key, value, headers }: OutboundRecord): number {
  reserve(start + mostBytes(key, value, headers));
  let at = writeVarint(writeField(writeField(start, key), value), headers.length);
  for (const header of headers) at = writeField(writeField(at, header[0]), header[1]);
  return at;
}

/** Returns nothing if the headers need a real parser: for an escape, or a value that is no string. */
function writeStored(start: number, stored: StoredContent): number | undefined {
  const { bytes, keyStart, keyEnd, headersStart, valueStart, end } = stored;
  // The quotes and the comma around a text leave room for its length.
  reserve(start + end - keyStart + 4 * LONGEST_VARINT);
  const out = scratch;
  let at = writeVarint(start, keyEnd - keyStart);
  for (let from = keyStart; from < keyEnd; from++) out[at++] = bytes[from]!;
  const countAt = writeVarint(at, end - valueStart) + end - valueStart;
  bytes.copy(out, countAt - (end - valueStart), valueStart, end);
  at = countAt + 1;
  let texts = 0;
  for (let from = headersStart; from < valueStart - 1; from++) {
    let byte = bytes[from]!;
    if (byte === OPEN || byte === CLOSE || byte === COMMA || byte === SPACE) continue;
    if (byte !== QUOTE) return undefined;
    const lengthAt = at++;
    while ((byte = bytes[++from]!) !== QUOTE) {
      if (byte === BACKSLASH || from >= valueStart) return undefined;
      out[at++] = byte;
    }
    const length = at - lengthAt - 1;
    if (length <= LARGEST_ONE_BYTE_VARINT) out[lengthAt] = 2 * length;
    else at = prefixLength(lengthAt, lengthAt + 1, at);
    texts++;
  }
  if (texts % 2 !== 0 || texts / 2 > LARGEST_ONE_BYTE_VARINT) return undefined;
  writeVarint(countAt, texts / 2);
  return at;
}

function reserve(size: number): void {
  if (size > scratch.length) scratch = Buffer.concat([scratch], Math.max(size, 2 * scratch.length));
}

function mostBytes(key: Field, value: Field, headers: OutboundRecord['headers']): number {
  let length = (key?.length ?? 0) + (value?.length ?? 0);
  for (const header of headers) length += header[0].length + (header[1]?.length ?? 0);
  // A UTF-16 unit takes at most 3 bytes of UTF-8.
  return 3 * length + LONGEST_VARINT * (7 + 2 * headers.length);
}

function writeField(start: number, field: Field): number {
  if (field === null) return writeVarint(start, -1);
  const body = writeVarint(start, field.length);
  if (typeof field === 'string') return prefixLength(start, body, body + scratch.write(field, body));
  scratch.set(field, body);
  return body + field.length;
}

/** Writes at `start` the length of the bytes from `body` to `end`, moving them if the gap is not the right size. */
function prefixLength(start: number, body: number, end: number): number {
  const length = end - body;
  let fitting = start + 1;
  for (let rest = length >>> 6; rest > 0; rest >>>= 7) fitting++;
  if (fitting !== body) scratch.copyWithin(fitting, body, end);
  return writeVarint(start, length) + length;
}

/** A zigzag number. It divides rather than shifts, since the distance between two timestamps can pass 32 bits. */
function writeVarint(start: number, value: number): number {
  let at = start;
  let rest = value < 0 ? -2 * value - 1 : 2 * value;
  for (; rest >= 128; rest = Math.floor(rest / 128)) scratch[at++] = (rest & 0x7f) | 0x80;
  scratch[at] = rest;
  return at + 1;
}
