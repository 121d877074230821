/** A decoded record: its payload, and the metadata that came with it. */
export interface StreamEvent<Payload = unknown, Type extends string = string> {
  /** The event type without its namespace; empty if the topic has one type and the record names none. */
  readonly type: Type;
  readonly payload: Payload;
  readonly messageId: string;
  /** Event time: `CreatedAt`, else the record's timestamp. */
  readonly time: Date;
  /** The aggregate that the event is about. */
  readonly key: string | null;
  /** The aggregate's version, if the pipeline reads one. */
  readonly version: bigint | null;
}
