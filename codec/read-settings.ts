import { copyOf, type StreamRecord } from '../core/record.ts';
import { toJson, type Body } from './body.ts';
import type { MetadataReader } from './metadata/metadata.ts';
import { presetFor, type MetadataSetting } from './metadata/presets.ts';
import { KeyReader, type KeyFormat, type RecordKey } from './record-key.ts';
import type { SchemaRegistry } from './registry/registry.ts';
import { Unreadable } from './unreadable.ts';

/** How a topic is written. A pipeline may declare it, and the config overrides that. */
export interface TopicFormat {
  /** Where the id, the type and the time are; in our own headers by default. */
  readonly metadata?: MetadataSetting | undefined;
  readonly format?: 'json' | 'registry' | undefined;
  readonly keyFormat?: KeyFormat | undefined;
}

/** How to read one topic. */
export interface ReadSettings {
  readonly metadata: MetadataReader;
  readonly format: 'json' | 'registry';
  readonly keys: KeyReader;
  /** Present if it reads the values or the keys. */
  readonly registry: SchemaRegistry | undefined;
  readonly maxEventBytes: number;
  readonly ignoreEventTypes: ReadonlySet<string>;
}

export function readersFor({ metadata = {}, format = 'json', keyFormat }: TopicFormat, registry?: SchemaRegistry) {
  const { reader } = presetFor(metadata);
  const hasRegistry = format === 'registry' || keyFormat === 'registry';
  const keys = new KeyReader(keyFormat, { hasRegistry, byConnect: reader.byConnect });
  return { metadata: reader, format, keys, registry: hasRegistry ? registry : undefined };
}

/** Nothing for a value that is not the registry's to read. */
export async function unframedValue(
  { topic, value }: StreamRecord,
  settings: ReadSettings,
): Promise<Body | Unreadable | undefined> {
  const { format, registry, maxEventBytes } = settings;
  if (format !== 'registry' || !value || value.length > maxEventBytes) return undefined;
  return registry!.read(value, topic, 'value', maxEventBytes);
}

export async function unframedKey(record: StreamRecord, settings: ReadSettings): Promise<RecordKey | Unreadable> {
  const [{ topic, key }, { keys, registry, maxEventBytes }] = [record, settings];
  return keys.read(
    record,
    key && keys.isFramed(key) ? await registry!.read(key, topic, 'key', maxEventBytes) : undefined,
  );
}

/** The record with its key and value as text, for people. What cannot be decoded, for any reason, stays as it is. */
export async function readable(record: StreamRecord, settings: ReadSettings): Promise<StreamRecord> {
  const orNothing = <Part>(reading: Promise<Part | Unreadable>) =>
    reading.then(
      (part) => (part instanceof Unreadable ? undefined : part),
      () => undefined,
    );
  const [key, value] = await Promise.all([
    orNothing(unframedKey(record, settings)),
    orNothing(unframedValue(record, settings)),
  ]);
  const isDecoded = record.key && (settings.keys.isFramed(record.key) || !key?.parts) && !key?.isOpaque;
  return {
    ...copyOf(record),
    key: isDecoded && key?.text != null ? Buffer.from(key.text) : record.key,
    value: value ? Buffer.from(toJson(value.value)) : record.value,
  };
}
