import type { OperatorFunction } from 'rxjs';
import type { z } from 'zod';
import type { StreamEvent } from '../core/event.ts';
import type { Delivery } from './delivery.ts';
import { readEventTime } from '../codec/event-time.ts';
import { RecordReader, type Schemas } from '../codec/record-reader.ts';
import { stage, type Incoming, type StateTypes } from './stage.ts';

/** The events that `decode` makes with these schemas. With one schema per event type, `type` tells them apart. */
export type EventOf<Given extends Schemas> = Given extends z.ZodType
  ? StreamEvent<z.output<Given>>
  : { [Type in keyof Given & string]: StreamEvent<z.output<Given[Type]>, Type> }[keyof Given & string];

export interface DecodeOptions<Payload> {
  /** The aggregate that a payload is about; the record's key by default. */
  readonly key?: (payload: Payload) => string | null;
  /** The aggregate's version, for `versionGuard` and for the order of waiting events. */
  readonly version?: (payload: Payload) => bigint | number | null;
  /** What becomes of an event type that has no schema; `dead-letter` by default. */
  readonly unknownTypes?: 'dead-letter' | 'skip';
}

/** Turns records into events whose payload has passed its zod schema. A record that does not is dead-lettered. */
export function decode<Given extends Schemas, View, Change>(
  schemas: Given,
  options: DecodeOptions<EventOf<Given>['payload']> = {},
): OperatorFunction<Incoming<View, Change>, EventOf<Given> & StateTypes<View, Change>> {
  const reader = new RecordReader(schemas, options.unknownTypes === 'skip');
  const declared = { name: 'decode', subjects: reader.eventTypes, versioned: options.version !== undefined } as const;
  return stage(declared, ({ record }: Incoming<View, Change>, delivery) => {
    const metadata = delivery.wire.metadata.fromHeaders(record.headers);
    delivery.metadata = metadata;
    const reading = reader.read(record.value, metadata, delivery.wire);
    if ('decision' in reading) {
      delivery.decision = reading.decision;
      return undefined;
    }
    if (Number(metadata.contractVersion ?? 1) !== 1) delivery.warnings.push('contract-mismatch');
    const { type, messageId, payload } = reading;
    const version = options.version?.(payload) ?? null;
    const event: StreamEvent = {
      type,
      payload,
      messageId,
      time: eventTime(metadata.createdAt, delivery),
      key: options.key ? options.key(payload) : (record.key?.toString() ?? null),
      version: version === null ? null : BigInt(version),
    };
    return event as EventOf<Given> & StateTypes<View, Change>;
  });
}

function eventTime(createdAt: string | undefined, delivery: Delivery): Date {
  const time = createdAt === undefined ? undefined : readEventTime(createdAt);
  if (createdAt !== undefined && !time) delivery.warnings.push('unreadable-created-at');
  return time ?? new Date(delivery.record.timestamp);
}
