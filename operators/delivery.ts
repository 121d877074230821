import type { Metadata } from '../codec/metadata/metadata.ts';
import { readersFor, type ReadSettings } from '../codec/read-settings.ts';
import type { Outputs } from '../codec/registry/outputs.ts';
import { describeError } from '../core/describe-error.ts';
import type { StreamEvent } from '../core/event.ts';
import { maskQuotesOf } from '../core/mask.ts';
import { isTimerRecord, type StreamRecord } from '../core/record.ts';
import type { NewCall } from '../state/calls/calls.ts';
import { inboxId } from '../state/inbox/inbox.ts';
import type { State } from '../state/state.ts';
import { fingerprint, storable, type PipelineId } from '../state/stored-record.ts';
import type { Firing } from '../state/timers/timers.ts';
import type { DeclaredCall } from './calls.ts';
import type { AnyDecision } from './decision.ts';

/** What the config says about one pipeline's records. */
export interface WireSettings extends ReadSettings {
  readonly maxOutgoingBytes: number;
  readonly outputs: Outputs;
  /** The name in force for a topic as declared. */
  readonly topicName: (declared: string) => string;
}

const TIMER_READING = { ...readersFor({}), ignoreEventTypes: new Set<string>() };

/** The engine writes a timer's record itself, so it is read in one way whatever its topic carries. */
export const timerWire = (wire: WireSettings): WireSettings => ({ ...wire, ...TIMER_READING });

/** Where a record came from. If its row is gone, closed or moved when the batch looks, the record is passed over. */
export type Origin =
  | { readonly kind: 'topic' }
  | { readonly kind: 'waiting'; readonly id: string; readonly key: string }
  | ({ readonly kind: 'timer' } & Firing)
  | {
      readonly kind: 'letter';
      readonly id: string;
      /** Present if the letter has a place in this key's queue. */
      readonly key?: string | undefined;
      /** An operator wants it applied although later events have changed its key. */
      readonly outOfOrder?: boolean | undefined;
    };

interface Target extends PipelineId {
  readonly publishesAs: string;
  /** Another pipeline of its topology, by its topic as declared. */
  readonly sibling: (topic: string) => Target | undefined;
  readonly wire: WireSettings;
  readonly declaration: {
    readonly state: Pick<State<unknown, unknown>, 'keyOf'>;
    readonly calls: ReadonlyMap<string, DeclaredCall>;
  };
}

const FROM_TOPIC: Origin = { kind: 'topic' };

/** A record on its way through a pipeline, with all that is known of it before any state is loaded. */
export class Delivery {
  readonly pipeline: Target;
  readonly record: StreamRecord;
  readonly origin: Origin;
  readonly wire: WireSettings;
  warnings: string[] = [];

  /** Whether it has passed the steps that need no state. They set the fields below. */
  isPrepared = false;
  metadata: Metadata | undefined;
  /** As much of the event as `decode` could read. */
  subject: Pick<StreamEvent, 'key' | 'version'> | undefined;
  dedupeKey: string | undefined;
  /** Absent if the record's way ended before it needed any state. */
  event: StreamEvent | undefined;
  /** How it ends, whatever the state is. If it has an `event` too, that was salvaged. */
  verdict: AnyDecision | undefined;
  /** Whether `decode` could still salvage it, should the state refuse it. */
  maySalvage = false;
  /** Those that its verdict makes. */
  calls: readonly NewCall[] | undefined;

  /** What Redis has said of it, and in which epoch of the database. A batch that is tried again need not ask twice. */
  inRedis: { readonly epoch: string; readonly isMarked: boolean } | undefined;

  #inboxId: string | undefined;
  #fingerprint: string | undefined;
  #key: string | null | undefined;

  constructor(pipeline: Target, record: StreamRecord, origin = FROM_TOPIC) {
    this.pipeline = pipeline;
    this.record = record;
    this.origin = origin;
    this.wire = isTimerRecord(record) ? timerWire(pipeline.wire) : pipeline.wire;
  }

  /** Absent if the pipeline does not dedupe, or the record did not get that far. */
  get inboxId(): string | undefined {
    if (this.dedupeKey === undefined) return undefined;
    // A timer has no offset by which to find its dead letter, so it has one id however far it gets.
    return (this.#inboxId ??= isTimerRecord(this.record)
      ? this.fingerprint
      : inboxId(this.pipeline.topology, this.dedupeKey));
  }

  get fingerprint(): string {
    return (this.#fingerprint ??= fingerprint(this.pipeline.topology, this.record));
  }

  /** Its id as a waiting event or a dead letter. */
  get id(): string {
    const { origin } = this;
    return origin.kind === 'waiting' ? origin.id : (this.inboxId ?? this.fingerprint);
  }

  /** Its key as the state compares it, once it is prepared. A record that gives none belongs to its Kafka key. */
  get key(): string | null {
    if (this.#key !== undefined) return this.#key;
    const comparable = this.keyIn(this.pipeline);
    const text = this.#subject().key;
    const key = comparable ?? (text === null ? null : storable(text));
    // A state that could not tell may know once it has loaded.
    return comparable === undefined && this.event && this.pipeline.declaration.state.keyOf ? key : (this.#key = key);
  }

  /** Its key as this or another pipeline's state compares it. Nothing if that cannot tell from so little of an event. */
  keyIn({ declaration }: Target): string | null | undefined {
    try {
      const key = declaration.state.keyOf?.(this.#subject() as StreamEvent);
      return key && storable(key);
    } catch {
      return undefined;
    }
  }

  /** Tells it from every other cause, and is the same when its record is read again. Published ids depend on it. */
  nameAsCause({ messageId }: StreamEvent): string {
    const { pipeline, dedupeKey, record } = this;
    // Without `dedupe`, each record takes effect, also one that repeats a MessageId.
    const which = dedupeKey ?? `${record.partition} ${record.offset}`;
    return JSON.stringify([pipeline.publishesAs, pipeline.pipeline, which, messageId]);
  }

  /** The key under which it waits. An event without one stands alone, under its own id. */
  get queue(): string {
    return ('key' in this.origin ? this.origin.key : undefined) ?? this.key ?? this.id;
  }

  get version(): bigint | null {
    return (this.event ?? this.subject)?.version ?? null;
  }

  /** The columns by which an operator finds a stored event. */
  labels(): Record<'key' | 'version' | 'message_id' | 'event_type', string | null> {
    const type = (this.verdict ? undefined : this.event?.type) ?? this.metadata?.eventType;
    const messageId = this.metadata?.messageId;
    return {
      key: this.key,
      version: this.version?.toString() ?? null,
      message_id: messageId === undefined ? null : storable(messageId),
      event_type: type ? storable(type) : null,
    };
  }

  /** One line about an error, with whatever it repeats of the record masked. */
  describe(error: unknown): string {
    return describeError(error, (text) => maskQuotesOf(this.record.value, text)).slice(0, 500);
  }

  /** Ends its way before the state, and gives it this verdict. One that may be salvaged goes through `decode` again. */
  endWith(verdict: AnyDecision): undefined {
    this.isPrepared = !(this.maySalvage && this.event && 'reject' in verdict);
    if (!this.isPrepared) this.warnings.length = 0;
    this.maySalvage = false;
    this.subject = this.event ?? this.subject;
    this.event = undefined;
    this.verdict = verdict;
  }

  /** Lets go of its event, which the garbage collector then need not carry. Another batch would prepare it again. */
  forgetEvent(): void {
    if (this.verdict || !this.event) return;
    this.event = this.subject = undefined;
    this.isPrepared = false;
    if (this.warnings.length > 0) this.warnings = [];
  }

  #subject(): Pick<StreamEvent, 'key' | 'version'> {
    return this.event ?? this.subject ?? { key: this.record.key?.toString() ?? null, version: null };
  }
}

/** For a stable sort. Versionless events keep their order, after the others. */
export function byVersion(a: Pick<Delivery, 'version'>, b: Pick<Delivery, 'version'>): number {
  if (a.version === null || b.version === null) return Number(a.version === null) - Number(b.version === null);
  return Number(a.version - b.version);
}
