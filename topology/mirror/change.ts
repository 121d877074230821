/** What an event asks of the table, whoever wrote it. */
import { hasFields } from '../../codec/json/json.ts';
import type { StreamEvent } from '../../core/event.ts';
import { OutageError } from '../../core/failure.ts';
import { requireTrueNulls } from './defaults.ts';
import type { Target, TextRow } from './target.ts';
import { lacksPlaceholder, textFor, Unfit, Unsure } from './values.ts';

export const TOMBSTONE = 'tombstone';
/** A timer's event: it deletes the rows that had to stay for their children. */
export const SWEEP = 'mirror-sweep';

/** One half of a change of a row's key. `lsn` is the same in both, where the records have it. */
export interface Move {
  readonly from: string;
  readonly to: string;
  readonly lsn: string | undefined;
  readonly time: number;
}

/** It is stored as JSON while its event is set aside. */
export interface RowChange {
  readonly key: string;
  /** Null deletes the row. */
  readonly values: TextRow | null;
  /** The columns whose large values Debezium has left out. */
  readonly unchanged: readonly string[];
  /** The columns whose null may stand for such a value. */
  readonly doubtful?: readonly string[] | undefined;
  readonly isDebezium: boolean;
  readonly move?: Move | undefined;
}

/** Its key is null if it follows a truncation. */
export interface Sweep {
  readonly sweeps: string | null;
}

interface Fault {
  readonly fault: string;
  /** Whether it is known which row the event is about. */
  readonly hasKey: boolean;
}

export type Change = RowChange | Sweep | Fault | 'truncation' | 'message';

type Fields = Readonly<Record<string, unknown>>;
type Types = Readonly<Record<string, string>> | undefined;

/** What `metadata: debezium` makes of any record. */
interface Envelope {
  readonly before?: Fields | null;
  readonly after?: Fields | null;
  readonly source?: { readonly lsn?: number | bigint | null } | null;
  readonly unchanged: readonly string[];
  readonly types: Types;
  readonly defaults?: Fields | undefined;
}

/** The key of a truncation and of its sweeps. No row has it, since Postgres refuses a NUL. */
const TRUNCATION_KEY = '\0truncation';
const NONE: readonly never[] = [];
/** JSON, or what Connect's string converter makes of a struct. */
const STRUCTURED = /^\s*(\{|"|Struct\{)/;
const SET_KEY_FORMAT = "Set the topic's keyFormat.";

export class ChangeReader {
  readonly #topic: string;
  /** Whether a row has had another key than its record. Until one is read, `keysDiffered` counts. */
  keysDiffer: boolean | undefined;
  keysDiffered = false;

  constructor(topic: string) {
    this.#topic = topic;
  }

  /** The key under which the event keeps its order. It reads no other field, so that none can fail it. */
  keyOf(event: StreamEvent, target: Target): string | null {
    const special = specialOf(event);
    if (!special) return this.#keysOf(event, target).key ?? event.key;
    return special === 'message'
      ? null
      : special === 'truncation'
        ? TRUNCATION_KEY
        : (special.sweeps ?? TRUNCATION_KEY);
  }

  /** Throws an `OutageError` where only a person can tell what is meant. */
  read(event: StreamEvent, target: Target): Change {
    try {
      return specialOf(event) ?? this.#rowChange(event, target);
    } catch (error) {
      if (error instanceof Unfit) return { fault: error.message, hasKey: !error.message.endsWith(SET_KEY_FORMAT) };
      throw error;
    }
  }

  /** The row's key, from its own fields or else from the record's key. */
  #keysOf(event: StreamEvent, target: Target) {
    const envelope = envelopeOf(event);
    const isDebezium = envelope !== undefined || (!event.payload && target.options.metadata === 'debezium');
    const isDelete = event.payload === null || (envelope !== undefined && event.type === 'd');
    const fields = envelope ? (isDelete ? envelope.before : envelope.after) : (event.payload as Fields | null);
    const ofRecord = this.#keyRow(event, isDebezium, target);
    const recordKey = ofRecord && target.keyOf(ofRecord);
    const ownKey =
      fields && !(isDelete && event.keyFields)
        ? target.keyOf(this.#row(fields, envelope?.types, isDebezium, target, true))
        : null;
    return { key: ownKey ?? recordKey ?? null, ownKey, recordKey, ofRecord, envelope, fields, isDebezium, isDelete };
  }

  #rowChange(event: StreamEvent, target: Target): RowChange {
    const { table } = target.options;
    const { key, ownKey, recordKey, ofRecord, envelope, fields, isDebezium, isDelete } = this.#keysOf(event, target);
    if (envelope && event.keyFields && !ofRecord) {
      const names = target.key.map(({ name }) => name).join(', ');
      throw new OutageError(
        `The key of ${this.#topic} is (${Object.keys(event.keyFields).join(', ')}), and the primary key of ${table} is (${names}): make them the same.`,
      );
    }
    if (!fields && !isDelete) throw new Unfit('The change has no row.');
    const values = isDelete ? null : this.#row(fields!, envelope?.types, isDebezium, target);
    if (values && envelope) requireTrueNulls(this.#topic, values, envelope, target);
    if (key === null)
      throw new Unfit(`Neither the record nor its key has the whole primary key of ${table}. ${SET_KEY_FORMAT}`);
    if (event.key !== null && ownKey !== null) this.keysDiffer ||= key !== recordKey;
    const isOdd = () => !event.keyFields && !target.options.keyFormat && STRUCTURED.test(event.key!);
    if (ownKey === null && ((this.keysDiffer ?? this.keysDiffered) || isOdd()))
      throw new Unfit(
        `The record's key may not be the primary key of ${table}, so it could name the wrong row or none. ${SET_KEY_FORMAT}`,
      );

    const otherFields = isDelete ? event.newKeyFields : event.oldKeyFields;
    const other = otherFields && target.keyOf(this.#row(otherFields, event.keyTypes, true, target, true));
    const [from, to] = isDelete ? [key, other] : [other, key];
    // Under REPLICA IDENTITY FULL, an update has the row before it, and all its values.
    const mayLeaveOut = values && envelope && (event.type === 'u' ? !envelope.before : event.type === 'c' && other);
    return {
      key,
      doubtful: mayLeaveOut
        ? Object.keys(values).filter(
            (name) => values[name] === null && lacksPlaceholder(target.catalog.columns.get(name)!),
          )
        : undefined,
      values: values && ownKey === null ? { ...values, ...ofRecord } : values,
      unchanged: envelope?.unchanged.flatMap((field) => this.#columnOf(field, target)?.name ?? []) ?? NONE,
      isDebezium,
      move:
        typeof from === 'string' && typeof to === 'string'
          ? { from, to, lsn: envelope?.source?.lsn?.toString(), time: event.time.getTime() }
          : undefined,
    };
  }

  /** The primary key, as far as the record's key has it. */
  #keyRow({ key, keyFields, keyTypes }: StreamEvent, isDebezium: boolean, target: Target): TextRow | undefined {
    if (key === null) return undefined;
    const names = Object.keys(keyFields ?? {});
    if (
      keyFields &&
      names.length === target.key.length &&
      names.every((name) => target.key.includes(target.columnOf(name)!))
    )
      return this.#row(keyFields, keyTypes, isDebezium, target, true);
    const isSingle = target.key.length === 1 && !(keyFields && (isDebezium || names.length > 1));
    return isSingle ? { [target.key[0]!.name]: key } : undefined;
  }

  #row(fields: Fields, types: Types, isDebezium: boolean, target: Target, isKeyOnly = false): TextRow {
    const { table, connector = {} } = target.options;
    const row: Record<string, string | null> = {};
    for (const field in fields) {
      const column = isKeyOnly ? target.columnOf(field) : this.#columnOf(field, target, fields);
      if (!column || (isKeyOnly && !target.key.includes(column))) continue;
      try {
        row[column.name] = textFor(fields[field], column, { isDebezium, type: types?.[field], connector });
      } catch (error) {
        if (error instanceof Unsure) throw new OutageError(`The field ${field} of ${this.#topic} ${error.message}.`);
        const fault = error instanceof Unfit ? error.message : `does not fit ${column.type}`;
        throw new Unfit(`The value for ${table}.${column.name} ${fault}.`);
      }
    }
    return row;
  }

  #columnOf(field: string, target: Target, fields: Fields = {}) {
    const column = target.columnOf(field);
    if (column !== undefined) return column;
    const isWrapped = ('op' in fields && 'source' in fields) || ('schema' in fields && 'payload' in fields);
    const cure = isWrapped
      ? "give mirror() { metadata: 'debezium' }"
      : "add the column, or name the field in mirror()'s ignore or columns";
    throw new OutageError(
      `The field ${JSON.stringify(field.slice(0, 100))} of ${this.#topic} has no column in ${target.options.table}: ${cure}.`,
    );
  }
}

function specialOf(event: StreamEvent): Sweep | 'truncation' | 'message' | undefined {
  if (event.type === SWEEP) return event.payload as Sweep;
  if (event.type === 't' || event.type === 'm')
    return envelopeOf(event) && (event.type === 't' ? 'truncation' : 'message');
  return undefined;
}

function envelopeOf({ payload }: StreamEvent): Envelope | undefined {
  return hasFields(payload) && Array.isArray(payload.unchanged) && 'op' in payload
    ? (payload as unknown as Envelope)
    : undefined;
}

export const isFault = (change: Change): change is Fault => typeof change === 'object' && 'fault' in change;
export const isSweep = (change: Change | undefined): change is Sweep =>
  typeof change === 'object' && 'sweeps' in change;
export const isRowChange = (change: Change): change is RowChange => typeof change === 'object' && 'key' in change;
