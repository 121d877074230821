/** Restates a record of a web console's export in the fields that the command-line tools print. */
import { BadField, fromBase64, isObject, type Fields } from './piece.ts';

const RAW_DATA = 'save the messages again with "Include raw data"';
/** What the console shows of these is not the record's text. */
const NOT_TEXT = new Set<unknown>(['binary', 'utf8WithControlChars']);

/** `fields` have their names in lower case. Nothing if they are no console's. */
export function fromWebConsole(fields: Fields): Fields | undefined {
  if ('partitionid' in fields && isObject(fields.value)) return fromRedpanda(fields);
  if (Array.isArray(fields.exceptions) || (isObject(fields.topic) && 'name' in fields.topic)) return fromAkhq(fields);
  if (Array.isArray(fields.results) && !('value' in fields || 'payload' in fields))
    throw new BadField("this is a page of AKHQ's API; take its records out with `jq .results`");
  return undefined;
}

function fromRedpanda({ partitionid, offset, timestamp, headers, key, value }: Fields): Fields {
  const pairs = Array.isArray(headers) ? headers.filter(isObject) : [];
  return {
    partition: partitionid,
    offset,
    timestamp,
    headers: pairs.map((header) => ({ key: header.key, value: contentOf(header.value, 'header') })),
    key: contentOf(key, 'key'),
    value: contentOf(value, 'value'),
  };
}

function contentOf(part: unknown, name: 'header' | 'key' | 'value'): unknown {
  if (!isObject(part)) return part ?? null;
  const { payload = null, rawPayload, encoding, isPayloadNull, size } = part;
  if (typeof rawPayload === 'string' && rawPayload !== '') return fromBase64(rawPayload, 'rawPayload');
  if (isPayloadNull === true || encoding === 'null') return null;
  if (name === 'header') return payload;
  // Taken for a tombstone, it would delete a row.
  if (payload === null || (payload === '' && Number(size) > 0))
    throw new BadField(`the console left its ${name} out, as it does with a large one; load the message and save it`);
  if (NOT_TEXT.has(encoding)) throw new BadField(`its ${name} is not text; ${RAW_DATA}`);
  if (looksRounded(payload))
    throw new BadField(`the browser may have rounded a long number in its ${name}; ${RAW_DATA}`);
  return payload;
}

/** A number above 2^53 that is spelled just as JavaScript would spell it. */
function looksRounded(value: unknown): boolean {
  if (!isObject(value)) return false;
  const { rawJSON: digits } = value;
  if (typeof digits !== 'string') return Object.values(value).some(looksRounded);
  return /^-?\d+$/.test(digits) && String(Number(digits)) === digits;
}

/** AKHQ leaves out what is null, a tombstone's value too. */
function fromAkhq({ topic, value = null, truncated, exceptions, ...rest }: Fields): Fields {
  const cure = 'dump the topic with the `dump` command';
  if (truncated === true) throw new BadField(`AKHQ has cut its value short; ${cure}`);
  if (Array.isArray(exceptions) && exceptions.length > 0) throw new BadField(`AKHQ could not decode it; ${cure}`);
  return { ...rest, topic: isObject(topic) ? topic.name : topic, value };
}
