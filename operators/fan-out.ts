import { hash } from 'node:crypto';
import type { MonoTypeOperatorFunction } from 'rxjs';
import type { StreamEvent } from '../core/event.ts';
import { escaped } from '../core/postgres/stored-json.ts';
import { isoTime } from '../core/postgres/stored-time.ts';
import { uuidV7 } from '../core/uuid-v7.ts';
import type { OutboxEvent } from '../state/outbox/outbox-bundles.ts';
import type { Raising } from './apply.ts';
import type { Delivery, WireSettings } from './delivery.ts';
import { stringify } from '../codec/json/json.ts';
import { stage, type StateTypes } from './stage.ts';
import type { Trial } from './trial.ts';

/** An event to publish. Its id, time, correlation id and trace context come from the event that caused it. */
export interface Outgoing<Topic extends string = string> {
  readonly topic: Topic;
  /** The record's key and its `AggregateId`. */
  readonly key: string;
  readonly type: string;
  readonly aggregateType?: string;
  /** 1 by default. */
  readonly contractVersion?: number;
  /** More headers. They may replace those that come from the cause, but not those that the fields above give. */
  readonly headers?: Readonly<Record<string, string | undefined>>;
  /** It passes a long outbox, together with the earlier events of its key. For rare events: finding those is costly. */
  readonly urgent?: boolean;
  /** Written as JSON, or in its topic's `format`. A bigint becomes a number, and a `Uint8Array`, such as a `Buffer`, goes out byte for byte. */
  readonly payload: object;
  readonly tombstone?: false;
}

/** Published like an `Outgoing`, with a null value, which deletes its key from a compacted topic. */
export interface Tombstone<Topic extends string = string> extends Omit<Outgoing<Topic>, 'payload' | 'tombstone'> {
  readonly tombstone: true;
  readonly payload?: undefined;
}

const OWN_HEADER = /^(MessageId|EventType|ContractVersion|AggregateId|AggregateType)$/i;

/** Turns each domain event into any number of events on `topics`. They commit with the state, through the outbox. */
export function fanOut<Event extends StreamEvent & StateTypes & Raising<unknown>, const Topic extends string>(
  topics: readonly Topic[],
  publish: (
    raised: Event['raised'][number],
    cause: NoInfer<Event>,
  ) => readonly (Outgoing<NoInfer<Topic>> | Tombstone<NoInfer<Topic>>)[],
): MonoTypeOperatorFunction<Event> {
  return stage({ name: 'fanOut', subjects: topics }, (event: Event, trial: Trial) => {
    const { delivery } = trial;
    const events: OutboxEvent[] = [];
    let cause: Cause | undefined;
    for (const raised of event.raised) {
      for (const outgoing of publish(raised, event)) {
        if (!topics.includes(outgoing.topic)) throw new Error(`fanOut does not declare the topic ${outgoing.topic}`);
        events.push(toOutboxEvent(outgoing, (cause ??= causeOf(event, delivery)), delivery.wire));
      }
    }
    const limit = delivery.wire.maxOutgoingBytes;
    if (events.some((outgoing) => exceeds(outgoing, limit))) {
      trial.byRule = false;
      trial.decision = {
        reject: 'EVENT_TOO_LARGE',
        reason: `It would publish an event of more than ${limit} bytes.`,
      };
      return undefined;
    }
    trial.outgoing = events;
    return event;
  });
}

/** One header in the outbox's JSON, with the comma before it. */
const header = (name: string, value: string | undefined) =>
  value === undefined ? '' : `,["${name}",${JSON.stringify(value)}]`;

/** What the events of one cause share. */
interface Cause {
  readonly name: string;
  readonly time: number;
  readonly headers: string;
  /** The digest of its first event; from the second on, how many events it has had with each digest. */
  seen: string | Map<string, number> | undefined;
}

function causeOf(event: StreamEvent, delivery: Delivery): Cause {
  const [name, headers] = [delivery.nameAsCause(event), inheritedHeaders(event, delivery.metadata)];
  return { name, time: event.time.getTime(), headers, seen: undefined };
}

/** A cause that is no record, such as a request. */
export function ownCause(messageId: string, time: Date): Cause {
  return { name: messageId, time: time.getTime(), headers: inheritedHeaders({ messageId, time }), seen: undefined };
}

/** Consumers know by it an event that is made again after a restore, so never change how it is derived. */
function messageIdOf(cause: Cause, content: string): string {
  const { name, time } = cause;
  const digest = hash('sha256', name + content, 'hex');
  if (cause.seen === undefined) return uuidV7(time, (cause.seen = digest));
  const seen = (cause.seen =
    typeof cause.seen === 'string' ? new Map<string, number>().set(cause.seen, 1) : cause.seen);
  const twins = seen.get(digest) ?? 0;
  seen.set(digest, twins + 1);
  return uuidV7(time, twins === 0 ? digest : hash('sha256', `${digest} ${twins}`, 'hex'));
}

function inheritedHeaders(cause: Pick<StreamEvent, 'time' | 'messageId'>, metadata?: Delivery['metadata']): string {
  return (
    `,["CreatedAt","${isoTime(cause.time)}"],["CorrelationId","${escaped(metadata?.correlationId ?? cause.messageId)}"]` +
    header('traceparent', metadata?.traceparent) +
    header('tracestate', metadata?.tracestate)
  );
}

export function toOutboxEvent(
  {
    topic,
    key,
    type,
    aggregateType,
    contractVersion = 1,
    payload,
    tombstone,
    headers: more,
    urgent,
  }: Outgoing | Tombstone,
  cause: Cause,
  wire: Pick<WireSettings, 'topicName' | 'outputs'>,
): OutboxEvent {
  if (typeof key !== 'string' || typeof type !== 'string')
    throw new TypeError('An outgoing event needs a key and a type that are strings');
  if (tombstone ? payload !== undefined : payload === undefined)
    throw new TypeError('An outgoing event needs either a payload or tombstone: true');
  const value = tombstone
    ? null
    : ArrayBuffer.isView(payload)
      ? Buffer.from(payload as Uint8Array)
      : stringify(payload);
  const own =
    `,["EventType","${escaped(type)}"],["ContractVersion","${escaped(String(contractVersion))}"]` +
    `,["AggregateId","${escaped(key)}"]${header('AggregateType', aggregateType)}`;
  const rest = more ? withHeaders(cause.headers, more) : cause.headers;
  const text = Buffer.isBuffer(value) ? `bytes ${value.toString('base64')}` : value;
  const id = messageIdOf(cause, `${topic}${own}${more ? rest : ''}\t${text ?? ''}`);
  const name = wire.topicName(topic);
  // The id rests on the JSON, so that a newer schema does not change it.
  const encoded = typeof value === 'string' ? wire.outputs.encode(name, type, payload) : undefined;
  return { topic: name, key, headers: `[["MessageId","${id}"]${own}${rest}]`, payload: encoded ?? value, urgent };
}

function withHeaders(inherited: string, more: NonNullable<Outgoing['headers']>): string {
  const given = Object.entries(more).filter(([, value]) => value !== undefined);
  for (const [name, value] of given) {
    if (OWN_HEADER.test(name)) throw new TypeError(`The engine writes the header ${name} itself`);
    if (typeof value !== 'string') throw new TypeError(`An outgoing event needs a string for the header ${name}`);
  }
  const replaced = new Set(given.map(([name]) => name.toLowerCase()));
  const kept = (JSON.parse(`[${inherited.slice(1)}]`) as [string, string][]).filter(
    ([name]) => !replaced.has(name.toLowerCase()),
  );
  return [...kept, ...given].map((pair) => `,${JSON.stringify(pair)}`).join('');
}

export function exceeds({ key, headers, payload }: OutboxEvent, limit: number): boolean {
  const units = key.length + headers.length + (payload?.length ?? 0);
  // A UTF-16 unit is three bytes at most, so a small event needs no counting.
  return units * 3 > limit && Buffer.byteLength(key + headers) + Buffer.byteLength(payload ?? '') > limit;
}
