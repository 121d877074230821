import type { Records, StreamRecord } from '../core/record.ts';
import type { Stage } from '../operators/stage.ts';

/**
 * Words of which a record must hold one to be of a type that `decode` knows, wherever its metadata is and whatever
 * namespace comes before the type. Absent if any record may be.
 */
export function keywordsOf(stages: readonly Stage[]): Buffer[] | undefined {
  const types = stages[0]?.subjects ?? [];
  return types.length > 0 ? types.map((type) => Buffer.from(type.slice(type.lastIndexOf('.') + 1))) : undefined;
}

/** Copies of the records that hold a keyword. The originals would keep the bytes of all the others alive. */
export function withKeyword(records: Records, keywords: readonly Buffer[]): StreamRecord[] {
  return (records.mayHold?.(keywords) ?? records)
    .slice()
    .filter((record) => holdsKeyword(record, keywords))
    .map((record) => ({
      ...record,
      key: copy(record.key),
      value: copy(record.value),
      headers: record.headers.map(([name, value]) => [name, copy(value)]),
    }));
}

const copy = (bytes: Buffer | null) => bytes && Buffer.from(bytes);

function holdsKeyword({ headers, value }: StreamRecord, keywords: readonly Buffer[]): boolean {
  return keywords.some((word) => headers.some(([, text]) => text?.includes(word)) || value?.includes(word));
}
