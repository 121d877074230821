import { isUtf8 } from 'node:buffer';
import type { Header } from '../../core/record.ts';
import { BARE_VALUE, NOT_A_RECORD, NOT_UTF8, type DumpRecord, type Reason } from './piece.ts';

const POSITION =
  /^(?:(?:(?:CreateTime|LogAppendTime):(-?\d{1,15})|NO_TIMESTAMP)\t)?(?:Partition:(\d{1,9})\t)?(?:Offset:(\d{1,15})\t)?(?:(?:Delivery|Epoch):\w+\t)*/;
const HEADERS = /^(?:NO_HEADERS|[\w.$-]+:[^\t\n]*)\t/;
/** The tool does not escape the commas in a header's value, so only a comma before `name:` parts two headers. */
const NEXT_HEADER = /,(?=[\w.$-]+:)/;
const KEY = /^(?![{\0]|\xEF\xBB\xBF)([^\t\n]*)\t/;

/** Reads what `kafka-console-consumer` prints for a record: position, headers, key and value, parted by tabs. */
export function parseConsoleRecord(bytes: Buffer): DumpRecord | Reason {
  const text = bytes.toString('latin1');
  const [position = '', timestamp, partition, offset] = POSITION.exec(text) ?? [];
  const [headers] = HEADERS.exec(text.slice(position.length)) ?? [];
  if (headers === undefined) return position || /^[^\t]*\t\{/.test(text) ? BARE_VALUE : NOT_A_RECORD;

  const rest = text.slice(position.length + headers.length);
  const [keyField = '', key = 'null'] = KEY.exec(rest) ?? [];
  const value = toBytes(rest.slice(keyField.length));
  // Without a position, only a JSON value or a tombstone tells a record from a log line that has a tab in it.
  if (!position && value && !value.includes('{')) return NOT_A_RECORD;
  if (value && !isUtf8(value[0] === 0 ? value.subarray(5) : value)) return NOT_UTF8;
  return {
    topic: undefined,
    partition: toNumber(partition),
    offset: toNumber(offset),
    timestamp: toNumber(timestamp),
    key: toBytes(key),
    value,
    headers: headers === 'NO_HEADERS\t' ? [] : headers.slice(0, -1).split(NEXT_HEADER).map(toHeader),
  };
}

function toHeader(text: string): Header {
  const colon = text.indexOf(':');
  return [text.slice(0, colon), toBytes(text.slice(colon + 1))];
}

function toBytes(text: string): Buffer | null {
  return text === 'null' ? null : Buffer.from(text, 'latin1');
}

function toNumber(digits: string | undefined): number | undefined {
  return digits === undefined || digits.startsWith('-') ? undefined : Number(digits);
}
