import { recordBytes, type OutboundRecord, type StreamRecord } from '../core/record.ts';

const OMITTED = 'x-dlq-omitted';
const OUR_HEADERS = new Set([
  'x-dlq-reason',
  'x-dlq-error-code',
  'x-source-topic',
  'x-original-offset',
  'x-original-partition',
  OMITTED,
]);
/** Kafka's framing of one header, at most. */
const HEADER_FRAME_BYTES = 10;

/** The original record with the cause of its failure, cut down to `maxBytes` if need be. */
export function deadLetterRecord(
  original: StreamRecord,
  code: string,
  reason: string,
  maxBytes: number,
): OutboundRecord {
  let record: OutboundRecord = {
    key: original.key,
    value: original.value,
    headers: [
      ...original.headers.filter(([name]) => !OUR_HEADERS.has(name.toLowerCase())),
      ['x-dlq-reason', reason],
      ['x-dlq-error-code', code],
      ['x-source-topic', original.topic],
      ['x-original-offset', String(original.offset)],
      ['x-original-partition', String(original.partition)],
    ],
  };
  while (recordBytes(record) + record.headers.length * HEADER_FRAME_BYTES > maxBytes) {
    const smaller = shrinkDeadLetter(record);
    if (!smaller) break;
    record = smaller;
  }
  return record;
}

/** Drops the value, or after that the original key and headers too, and says so. Nothing if nothing is left to drop. */
export function shrinkDeadLetter({ key, value, headers }: OutboundRecord): OutboundRecord | undefined {
  if (value !== null) return { key, value: null, headers: [...headers, [OMITTED, 'value']] };
  if (key === null && headers.every(([name]) => OUR_HEADERS.has(name))) return undefined;
  const ours = headers.filter(([name]) => OUR_HEADERS.has(name) && name !== OMITTED);
  return { key: null, value: null, headers: [...ours, [OMITTED, 'key, value, headers']] };
}
