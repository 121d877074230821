import type { Position, TopicPartition } from '../../core/position.ts';
import { copyOf, type Header, type Records, type StreamRecord } from '../../core/record.ts';

/** Records of one of Kafka's batches, after decompression. */
interface BatchBody {
  readonly body: Buffer;
  readonly baseOffset: number;
  readonly baseTimestamp: number;
  /** Set if the broker has stamped them. */
  readonly appendTime: number | undefined;
}

/**
 * Records that stay bytes until they are asked for. Each is a dozen objects or more, and those that wait in a buffer
 * live long enough to be the garbage collector's main work.
 */
export class PackedRecords implements Records {
  length = 0;
  bytes = 0;
  readonly #origin: TopicPartition & Position;
  /** `starts` has the place of each record in `body`, after its length. */
  readonly #batches: { readonly batch: BatchBody; readonly starts: number[] }[] = [];

  constructor(origin: TopicPartition & Position) {
    this.#origin = origin;
  }

  /** Appends those of the batch's `count` records whose offset is at least `from`. */
  add(batch: BatchBody, count: number, from: number): void {
    const fields = new FieldReader(batch.body);
    const starts: number[] = [];
    for (let index = 0; index < count; index++) {
      const length = fields.varint();
      const start = fields.at;
      fields.varint(); // Attributes
      fields.varint(); // Time
      if (batch.baseOffset + fields.varint() >= from) {
        starts.push(start);
        this.bytes += length;
      }
      fields.at = start + length;
    }
    if (starts.length > 0) this.#batches.push({ batch, starts });
    this.length += starts.length;
  }

  mayHold(words: readonly Buffer[]): Records {
    const found = new PackedRecords(this.#origin);
    for (const { batch, starts: all } of this.#batches) {
      const hits = words.map((word) => batch.body.indexOf(word));
      const starts = all.filter((start, index) => {
        for (const [which, word] of words.entries())
          if (hits[which]! >= 0 && hits[which]! < start) hits[which] = batch.body.indexOf(word, start);
        return hits.some((hit) => hit >= 0 && hit < (all[index + 1] ?? Infinity));
      });
      if (starts.length === 0) continue;
      found.#batches.push({ batch, starts });
      found.length += starts.length;
      found.bytes += batch.body.length;
    }
    return found;
  }

  slice(from = 0, to = Infinity): StreamRecord[] {
    return this.view(from, to).map(copyOf);
  }

  view(from: number, to: number): StreamRecord[] {
    const records: StreamRecord[] = [];
    let passed = 0;
    for (const { batch, starts } of this.#batches) {
      const [first, end] = [Math.max(0, from - passed), Math.min(starts.length, to - passed)];
      passed += starts.length;
      if (first >= end) continue;
      const fields = new FieldReader(batch.body);
      for (let index = first; index < end; index++)
        records.push(new PackedRecord(this.#origin, batch, fields, starts[index]!));
    }
    return records;
  }
}

/** Records mostly repeat the header names of the one before. */
const likelyNames: string[] = [];

/** Keeps none of its parts. They would be seven times its size, and live until its batch has committed. */
class PackedRecord implements StreamRecord {
  readonly topic: string;
  readonly topicId: string | undefined;
  readonly partition: number;
  readonly offset: number;
  readonly timestamp: number;
  readonly #fields: FieldReader;
  readonly #keyAt: number;

  constructor(origin: TopicPartition & Position, batch: BatchBody, fields: FieldReader, start: number) {
    fields.at = start + 1; // Its attributes are one byte
    const createTime = batch.baseTimestamp + fields.varint();
    this.topic = origin.topic;
    this.topicId = origin.topicId;
    this.partition = origin.partition;
    this.offset = batch.baseOffset + fields.varint();
    this.timestamp = batch.appendTime ?? createTime;
    this.#fields = fields;
    this.#keyAt = fields.at;
  }

  get key(): Buffer | null {
    return this.#after(0).bytes();
  }

  get value(): Buffer | null {
    return this.#after(1).bytes();
  }

  get headers(): Header[] {
    const fields = this.#after(2);
    // oxlint-disable-next-line unicorn/no-new-array -- push would reserve 17 slots for every record
    const headers = new Array<Header>(fields.varint());
    for (let at = 0; at < headers.length; at++)
      headers[at] = [(likelyNames[at] = fields.text(likelyNames[at])), fields.bytes()];
    return headers;
  }

  #after(parts: number): FieldReader {
    const fields = this.#fields;
    fields.at = this.#keyAt;
    for (let left = parts; left > 0; left--) fields.skipBytes();
    return fields;
  }
}

/** The records that lie whole at the start of `bytes`, and the size of the one after them, as far as that shows. */
export function wholeRecords(bytes: Buffer): {
  body: Buffer;
  count: number;
  lastOffsetDelta: number;
  nextBytes: number;
} {
  const fields = new FieldReader(bytes);
  let [count, last, end, nextBytes] = [0, 0, 0, 0];
  while (end < bytes.length) {
    fields.at = end;
    const length = fields.varint();
    if (length < 0 || fields.at + length > bytes.length) {
      nextBytes = fields.at + length - end;
      break;
    }
    [last, end] = [fields.at, fields.at + length];
    count++;
  }
  fields.at = last + 1; // After its attributes
  fields.varint(); // Time
  return { body: bytes.subarray(0, end), count, lastOffsetDelta: fields.varint(), nextBytes };
}

class FieldReader {
  readonly #body: Buffer;
  /** `subarray` would ask V8 for these each time, which is half its cost. */
  readonly #memory: ArrayBufferLike;
  readonly #start: number;
  at = 0;

  constructor(body: Buffer) {
    this.#body = body;
    this.#memory = body.buffer;
    this.#start = body.byteOffset;
  }

  /** A zigzag number of up to 53 bits. */
  varint(): number {
    let byte = this.#body[this.at++]!;
    const negative = byte & 1;
    let magnitude = (byte & 0x7f) >> 1;
    for (let scale = 64; byte & 0x80; scale *= 128) {
      byte = this.#body[this.at++]!;
      magnitude += (byte & 0x7f) * scale;
    }
    return negative ? -magnitude - 1 : magnitude;
  }

  bytes(): Buffer | null {
    const length = this.varint();
    if (length < 0) return null;
    const start = Math.min(this.at, this.#body.length);
    this.at += length;
    return Buffer.from(this.#memory, this.#start + start, Math.min(length, this.#body.length - start));
  }

  skipBytes(): void {
    const length = this.varint();
    if (length > 0) this.at += length;
  }

  /** Returns `likely` itself if the bytes spell it in ASCII. */
  text(likely = ''): string {
    const length = this.varint();
    const start = this.at;
    this.at += length;
    let same = likely.length === length;
    for (let index = 0; same && index < length; index++) {
      const byte = this.#body[start + index]!;
      same = byte < 0x80 && byte === likely.charCodeAt(index);
    }
    return same ? likely : this.#body.toString('utf8', start, this.at);
  }
}
