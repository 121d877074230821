/** A Kafka header. Names may repeat, and their order is kept. */
export type Header = readonly [name: string, value: Buffer | null];

/** A record as it was read from a partition or a dump, byte for byte. */
export interface StreamRecord {
  readonly topic: string;
  /** Kafka's id of the topic, where it is known. A topic that is created anew gets another, and its offsets start again. */
  readonly topicId?: string | undefined;
  readonly partition: number;
  readonly offset: number;
  /** Milliseconds since the Unix epoch. */
  readonly timestamp: number;
  readonly key: Buffer | null;
  readonly value: Buffer | null;
  readonly headers: readonly Header[];
}

/** Where the record of a fired timer stands. No record of a topic or a dump has this position. */
export const TIMER_POSITION = { partition: -1, offset: -1 } as const;

export const isTimerRecord = ({ partition }: StreamRecord): boolean => partition === TIMER_POSITION.partition;

/** Some of a partition's records, in order. An array will do. */
export interface Records {
  readonly length: number;
  /** About the sum of their `recordBytes`, where that is known without unpacking them. */
  readonly bytes?: number;
  slice(from?: number, to?: number): StreamRecord[];
  /** The same, but a record may read its key, value and headers each time it is asked: `copyOf` it before you spread it. */
  view?(from: number, to: number): StreamRecord[];
  /** Leaves out some that hold none of these words, where that is known without unpacking them. */
  mayHold?(words: readonly Buffer[]): Records;
}

/** A plain object, which shares the record's bytes. */
export function copyOf({
  topic,
  partition,
  offset,
  timestamp,
  key,
  value,
  headers,
  topicId,
}: StreamRecord): StreamRecord {
  return { topic, partition, offset, timestamp, key, value, headers, topicId };
}

/** A record on its way to a topic. Text is sent as UTF-8. */
export interface OutboundRecord {
  readonly key: Buffer | string | null;
  readonly value: Buffer | string | null;
  readonly headers: readonly (readonly [name: string, value: Buffer | string | null])[];
  /** Milliseconds since the Unix epoch; the time of sending by default. */
  readonly timestamp?: number;
  /** The same key, headers and value, where they can be copied without becoming text first. */
  readonly stored?: StoredContent;
}

/** Places in UTF-8 text that has the key, then the headers as a JSON list of pairs, one more byte, and the value. */
export interface StoredContent {
  readonly bytes: Buffer;
  readonly keyStart: number;
  readonly keyEnd: number;
  readonly headersStart: number;
  readonly valueStart: number;
  readonly end: number;
}

/** The bytes of a record's key, value and headers, without Kafka's framing. */
export function recordBytes({ key, value, headers }: OutboundRecord): number {
  let bytes = byteLength(key) + byteLength(value);
  for (const [name, content] of headers) bytes += name.length + byteLength(content);
  return bytes;
}

function byteLength(content: Buffer | string | null): number {
  return typeof content === 'string' ? Buffer.byteLength(content) : (content?.length ?? 0);
}
