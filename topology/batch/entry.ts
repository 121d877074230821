import { Delivery } from '../../operators/delivery.ts';
import { inboxId } from '../../state/inbox.ts';
import { fingerprint, storable } from '../../state/stored-record.ts';
import type { ActivePipeline } from '../config/config.ts';
import type { Item } from './item.ts';

/** An item within one transaction, with the names under which the engine's tables know it. */
export class Entry extends Delivery {
  readonly item: Item;
  readonly #topology: string;
  #inboxId: string | undefined;
  #fingerprint: string | undefined;

  constructor(item: Item, pipeline: ActivePipeline) {
    super(item.record, pipeline.wire);
    this.item = item;
    this.#topology = pipeline.topology;
  }

  /** Absent if the pipeline does not dedupe, or the record did not get that far. */
  get inboxId(): string | undefined {
    return this.dedupeKey === undefined ? undefined : (this.#inboxId ??= inboxId(this.#topology, this.dedupeKey));
  }

  get fingerprint(): string {
    return (this.#fingerprint ??= fingerprint(this.#topology, this.record));
  }

  get id(): string {
    return this.item.waiting?.id ?? this.inboxId ?? this.fingerprint;
  }

  /** The aggregate. An event without one stands alone, under its own id. */
  get key(): string {
    const key = this.event?.key ?? null;
    return this.item.waiting?.key ?? (key === null ? this.id : storable(key));
  }

  get version(): bigint | null {
    return this.event?.version ?? null;
  }

  /** The columns by which an operator finds a stored event. An undecodable one has only its record's key. */
  labels(): { key: string | null; version: string | null; message_id: string | null } {
    const key = this.event?.key ?? this.record.key?.toString();
    const messageId = this.metadata?.messageId;
    return {
      key: key === undefined ? null : storable(key),
      version: this.version?.toString() ?? null,
      message_id: messageId === undefined ? null : storable(messageId),
    };
  }
}

/** For a stable sort. Versionless events keep their order, after the others. */
export function byVersion(a: { version: bigint | null }, b: { version: bigint | null }): number {
  if (a.version === null || b.version === null) return Number(a.version === null) - Number(b.version === null);
  return Number(a.version - b.version);
}
