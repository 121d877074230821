import { isUtf8 } from 'node:buffer';
import protobuf, { type Field, type Namespace, type Reader, type Root, type Type } from 'protobufjs';
import descriptor, { type IFileDescriptorProto } from 'protobufjs/ext/descriptor.js';
import { MAX_NESTING, Misfit, TOO_DEEP } from '../unreadable.ts';
import type { WriterSchema } from './client.ts';
import { toJson } from './numbers.ts';
import type { Decoder } from './registry.ts';

const LENGTH_DELIMITED = 2;
const WIRE_TYPES: Readonly<Record<string, number | undefined>> = protobuf.types.basic;
const AS_PLAIN = { longs: BigInt, enums: String, bytes: String, defaults: true };
const WELL_KNOWN = ['any', 'duration', 'empty', 'field_mask', 'struct', 'timestamp', 'wrappers'];
/** What Kafka Connect's converter imports. A registry has these built in, so no reference names them. */
const BUILT_IN = [
  'package confluent.type; message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }',
  'package google.type; message Date { int32 year = 1; int32 month = 2; int32 day = 3; }',
  'package google.type; message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }',
  'package google.type; message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }',
];

export function compile({ text, references }: WriterSchema): Decoder {
  const root = new protobuf.Root();
  const { file, messages } = parse(text);
  const imported = [
    ...references.map((reference) => parse(reference.text).file),
    ...BUILT_IN.map((source) => parse(`syntax = "proto3"; ${source}`).file),
    ...WELL_KNOWN.map((name) => protobuf.Root.fromJSON(protobuf.common.get(`google/protobuf/${name}.proto`)!)),
  ];
  for (const each of [file, ...imported]) merge(each, root);
  // Custom options extend Protobuf's own descriptors, which no record holds.
  root.deferred = [];
  root.resolveAll();

  return (bytes) => {
    const reader = protobuf.Reader.create(bytes);
    const type = messageAt(reader, messages);
    const body = bytes.subarray(reader.pos);
    checkFields(type, body, []);
    try {
      return { json: toJson(type.toObject(type.decode(body), AS_PLAIN)), name: type.fullName.slice(1) };
    } catch {
      throw new Misfit([], `is no valid ${type.name}`);
    }
  };
}

/** A schema is the text of a `.proto` file, or its descriptor in base64. */
function parse(source: string): { file: Root; messages: Type[] } {
  const file = /^[\w+/=]+$/.test(source) ? fromDescriptor(source) : protobuf.parse(source, { keepCase: true }).root;
  let space: Namespace = file;
  while (space.nestedArray.length === 1 && isPackage(space.nestedArray[0])) space = space.nestedArray[0];
  return { file, messages: messagesIn(space) };
}

/** `Root.fromDescriptor` would resolve the types at once, before their imports are there. */
function fromDescriptor(base64: string): Root {
  const given = descriptor.FileDescriptorProto.decode(Buffer.from(base64, 'base64')) as IFileDescriptorProto;
  const context = { edition: given.syntax === 'editions' ? '2023' : given.syntax || 'proto2', keepCase: true };
  const file = new protobuf.Root();
  const space = given.package ? file.define(given.package) : file;
  for (const message of given.messageType ?? []) space.add(protobuf.Type.fromDescriptor(message, context));
  for (const values of given.enumType ?? []) space.add(protobuf.Enum.fromDescriptor(values, context));
  return file;
}

/** Moves a file's declarations into `into`. Of two with one name, the first stays. */
function merge(from: Namespace, into: Namespace): void {
  for (const part of from.nestedArray) {
    if (isPackage(part)) merge(part, into.define(part.name));
    else if (!(part instanceof protobuf.Field) && !into.get(part.name)) into.add(part);
  }
}

const isPackage = (part: unknown): part is Namespace => part?.constructor === protobuf.Namespace;
const messagesIn = (space: Namespace) => space.nestedArray.filter((part) => part instanceof protobuf.Type);

/** The frame goes on with the way to the message within its file: a count and as many indexes, or 0 for the first. */
function messageAt(reader: Reader, messages: readonly Type[]): Type {
  let type = messages[0];
  try {
    for (let left = reader.sint32(); left !== 0 && type; left--) {
      type = messages[reader.sint32()];
      messages = type ? messagesIn(type) : [];
    }
  } catch {
    type = undefined;
  }
  if (!type) throw new Misfit([], 'names no message of the schema');
  return type;
}

/** The decoder names no field when it fails, and takes a field of the wrong wire type for an absent one. */
function checkFields(type: Type, bytes: Buffer, path: readonly string[]): void {
  if (path.length >= MAX_NESTING) throw TOO_DEEP;
  const reader = protobuf.Reader.create(bytes);
  const seen = new Set<Field | undefined>();
  while (reader.pos < reader.len) {
    let field: Field | undefined;
    let wireType: number;
    let content: Buffer | undefined;
    try {
      const tag = reader.uint32();
      [field, wireType] = [type.fieldsById[tag >>> 3], tag & 7];
      if (wireType === LENGTH_DELIMITED) content = reader.bytes() as Buffer;
      else reader.skipType(wireType, path.length, tag >>> 3);
    } catch {
      throw new Misfit(field ? [...path, field.name] : path, 'is cut short or damaged');
    }
    seen.add(field);
    if (!field || field.delimited) continue;

    const inner = field.resolvedType instanceof protobuf.Type && !field.map ? field.resolvedType : undefined;
    const expected = inner || field.map ? LENGTH_DELIMITED : (WIRE_TYPES[field.type] ?? 0);
    const here = [...path, field.name];
    if (wireType !== expected && !(field.repeated && content)) throw new Misfit(here, 'is of another type');
    if (content && field.type === 'string' && !field.map && !isUtf8(content)) throw new Misfit(here, 'is not UTF-8');
    if (content && inner) checkFields(inner, content, here);
  }
  const missing = type.fieldsArray.find((field) => field.required && !seen.has(field));
  if (missing) throw new Misfit([...path, missing.name], 'is missing');
}
