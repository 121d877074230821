import type { StreamEvent } from '../core/event.ts';
import { maskQuotesOf } from '../core/mask.ts';
import type { StreamRecord } from '../core/record.ts';
import { describeError } from '../core/describe-error.ts';
import type { OutboxEvent } from '../state/outbox-bundles.ts';
import type { Decision } from './decision.ts';
import type { Metadata, MetadataReader } from '../codec/metadata.ts';

/** What the config says about one pipeline's records. */
export interface WireSettings {
  readonly metadata: MetadataReader;
  readonly maxEventBytes: number;
  readonly maxOutgoingBytes: number;
  readonly ignoreEventTypes: ReadonlySet<string>;
  /** The name in force for a topic as declared. */
  readonly topicName: (declared: string) => string;
}

const NOTHING: readonly never[] = [];

/**
 * One record's way through a pipeline in one transaction. Operators write their verdict here and drop the element,
 * so that no `filter` further down can swallow a dead letter.
 */
export class Delivery {
  readonly record: StreamRecord;
  readonly wire: WireSettings;
  metadata: Metadata | undefined;
  dedupeKey: string | undefined;
  readonly warnings: string[] = [];

  /** The event as it stood before the state was loaded, if it got that far. */
  event: Traced<StreamEvent> | undefined;
  /** The state as this event sees it. */
  view: unknown;
  storedVersion: bigint | undefined;
  /** Absent if a `filter` removed the event. */
  decision: Decision<unknown, unknown> | undefined;
  outgoing: readonly OutboxEvent[] = NOTHING;

  constructor(record: StreamRecord, wire: WireSettings) {
    this.record = record;
    this.wire = wire;
  }

  /** Ends a try, ready for another. What it drops need not outlive the young generation of the heap. */
  reset(): void {
    this.view = undefined;
    this.decision = undefined;
    this.outgoing = NOTHING;
  }
}

/** A symbol survives `{ ...event }`, and shows in no JSON. */
export const DELIVERY = Symbol.for('pin-stream.delivery');

/** `View` and `Change` exist only for the compiler: they carry the pipeline's state types to its operators. */
export interface Carrier<View = unknown, Change = unknown> {
  readonly [DELIVERY]: Delivery & { readonly stateTypes?: { view: View; change: Change } };
}

export type Traced<Element> = Element & Carrier;
export type ViewOf<Element extends Carrier> = NonNullable<Element[typeof DELIVERY]['stateTypes']>['view'];
export type ChangeOf<Element extends Carrier> = NonNullable<Element[typeof DELIVERY]['stateTypes']>['change'];

/** What enters a pipeline. */
export interface Incoming<View = unknown, Change = unknown> extends Carrier<View, Change> {
  readonly record: StreamRecord;
}

/** A rejection that quotes an error, with whatever it repeats of the record masked. */
export function rejectionFor(code: string, error: unknown, record: StreamRecord): { reject: string; reason: string } {
  return { reject: code, reason: describeError(error, (text) => maskQuotesOf(record.value, text)).slice(0, 500) };
}
