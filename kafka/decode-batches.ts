// The library's parser checks no checksum, and unpacks a whole response at once, so that a well-compressed fetch can
// flood memory. This one stops between batches, and takes 5 µs of CPU where that takes 15 (900-byte records).
import { compressionsAlgorithmsByBitmask, crc32c } from '@platformatic/kafka';
import type { Position, TopicPartition } from '../core/position.ts';
import type { Records } from '../core/record.ts';
import { BATCH, BATCH_MAGIC } from './batch-layout.ts';
import { PackedRecords } from './packed-records.ts';

const CODEC = 0b111;
const LOG_APPEND_TIME = 1 << 3;
const TRANSACTIONAL = 1 << 4;
const CONTROL = 1 << 5;

export interface AbortedTransaction {
  readonly producerId: bigint;
  readonly firstOffset: number;
}

export interface Chunk {
  readonly records: Records;
  readonly nextOffset: number;
  /** That of every batch in the chunk. */
  readonly leaderEpoch: number | undefined;
}

/**
 * The committed records from `offset` on, in chunks of about `chunkBytes` after decompression.
 * A batch that the fetch size has cut short is left for the next fetch.
 */
export function* decodeBatches(
  start: TopicPartition & Position,
  bytes: Buffer,
  aborted: readonly AbortedTransaction[],
  chunkBytes: number,
): Generator<Chunk, undefined> {
  const { topic, partition, offset } = start;
  const abortsAhead = aborted.toSorted((a, b) => b.firstOffset - a.firstOffset);
  const aborting = new Set<bigint>();
  let [records, size, from, nextOffset] = [new PackedRecords(start), 0, offset, offset];
  let leaderEpoch: number | undefined;

  for (let at = 0; at + BATCH.leaderEpoch <= bytes.length;) {
    const end = at + BATCH.leaderEpoch + bytes.readUInt32BE(at + BATCH.length);
    if (end > bytes.length) break;
    const batch = bytes.subarray(at, end);
    at = end;
    verify(batch, topic, partition);
    const stamped = batch.readInt32BE(BATCH.leaderEpoch);
    const epoch = stamped < 0 ? undefined : stamped;
    if ((size >= chunkBytes || epoch !== leaderEpoch) && nextOffset > from) {
      yield { records, nextOffset, leaderEpoch };
      [records, size, from] = [new PackedRecords(start), 0, nextOffset];
    }
    leaderEpoch = epoch;
    const attributes = batch.readInt16BE(BATCH.attributes);
    const lastOffset = readInt64(batch, BATCH.baseOffset) + batch.readInt32BE(BATCH.lastOffsetDelta);
    nextOffset = Math.max(nextOffset, lastOffset + 1);

    if (attributes & (TRANSACTIONAL | CONTROL)) {
      while ((abortsAhead.at(-1)?.firstOffset ?? Infinity) <= lastOffset) aborting.add(abortsAhead.pop()!.producerId);
      const producerId = batch.readBigInt64BE(BATCH.producerId);
      if (attributes & CONTROL) aborting.delete(producerId);
      if (attributes & CONTROL || aborting.has(producerId)) continue;
    }
    size += readRecords(batch, from, records);
  }
  if (nextOffset > from) yield { records, nextOffset, leaderEpoch };
}

function verify(batch: Buffer, topic: string, partition: number): void {
  const current = batch[BATCH.magic] === BATCH_MAGIC;
  if (current && crc32c(batch.subarray(BATCH.attributes)) === batch.readUInt32BE(BATCH.crc)) return;
  const fault = current ? 'fails its checksum' : 'is in a format from before Kafka 0.11';
  const offset = readInt64(batch, BATCH.baseOffset);
  throw new Error(`Kafka topic ${topic}, partition ${partition}: the batch at offset ${offset} ${fault}`);
}

/** Appends the batch's records from offset `from` on to `records`, and returns the bytes that they keep alive. */
function readRecords(batch: Buffer, from: number, records: PackedRecords): number {
  const count = batch.readInt32BE(BATCH.recordCount);
  if (count === 0) return 0;
  const attributes = batch.readInt16BE(BATCH.attributes);
  const baseOffset = readInt64(batch, BATCH.baseOffset);
  const appendTime = attributes & LOG_APPEND_TIME ? readInt64(batch, BATCH.maxTimestamp) : undefined;
  const baseTimestamp = readInt64(batch, BATCH.baseTimestamp);
  const body = decompress(batch.subarray(BATCH.records), attributes & CODEC);
  records.add({ body, baseOffset, baseTimestamp, appendTime }, count, from);
  return body.length;
}

function decompress(body: Buffer, codec: number): Buffer {
  if (codec === 0) return body;
  const algorithm = compressionsAlgorithmsByBitmask[codec];
  if (!algorithm) throw new Error(`Kafka compression codec ${codec} is unknown`);
  const plain = algorithm.decompressSync(body);
  // zlib returns a small result as a view of a 16 KiB block, which the records would keep alive.
  return plain.buffer.byteLength > 2 * plain.length ? Buffer.from(plain) : plain;
}

function readInt64(bytes: Buffer, at: number): number {
  return bytes.readInt32BE(at) * 2 ** 32 + bytes.readUInt32BE(at + 4);
}
