import type { OutboundRecord } from '../core/record.ts';

export type OnDurable = (records: readonly OutboundRecord[]) => void;

/** Where the relay sends records: Kafka, or a dump file. */
export interface Publisher {
  /**
   * Resolves once every record is durable. A key's records first appear in the order given, also when a send fails
   * in part and is repeated. Callers keep one send in flight per topic. `onDurable` may be told of the parts that
   * got through, which then need not be repeated; no record is among them before the earlier ones of its key.
   */
  send(topic: string, records: readonly OutboundRecord[], onDurable?: OnDurable): Promise<void>;
  close(): Promise<void>;
}
