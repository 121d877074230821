import type { OutboundRecord } from '../core/record.ts';

/** Where the relay sends records: Kafka, or a dump file. */
export interface Publisher {
  /**
   * Resolves once every record is durable. A key's records first appear in the order given, also when a send fails
   * in part and is repeated. Callers keep one send in flight per topic.
   */
  send(topic: string, records: readonly OutboundRecord[]): Promise<void>;
  close(): Promise<void>;
}
