import type { Offsets } from '../support/kafka.ts';

/** A record as text, under its topic's declared name. */
export interface Message {
  topic: string;
  partition: number;
  offset: number;
  key: string;
  headers: Record<string, string>;
  value: string;
}

export type Sent = Omit<Message, 'offset' | 'partition'> & { partition?: number };
export type Row = { key: string; [column: string]: unknown };

/** All that a run leaves behind. */
export interface Effects {
  /** What the output topics hold, in each partition's order. */
  published: Sent[];
  /** What the DLQ topics hold. */
  dlq: Sent[];
  /** Dead letters in Postgres, keyed by position. */
  letters: Row[];
  inbox: Set<string>;
  tables: Record<string, Row[]>;
}

/** What the checkers judge. */
export interface History {
  input: Message[];
  actual: Effects;
  /** The effects of the same input, taken one event at a time. */
  expected: Effects;
  /** DLQ rows ever committed to the outbox. In Kafka, a second one looks like a harmless repeat. */
  dlqRowsWritten: number;
  unsentEvents: number;
  offsets: { topic: string; committed: Offsets; ends: Offsets }[];
  /** Why the run gave up waiting for the workers, if it did. */
  stall?: string;
  exits: Exit[];
}

export interface Exit {
  /** What the run had sent the worker, if anything. */
  asked?: 'SIGTERM' | 'SIGKILL';
  code: number | null;
  signal: string | null;
  lastWords: string;
}

/** Gives one line for each violation. */
export type Checker = (history: History) => Iterable<string>;

export const positionOf = ({ topic, partition, offset }: Pick<Message, 'topic' | 'partition' | 'offset'>) =>
  `${topic}/${partition}@${offset}`;

/** Names a published event across runs, whose `MessageId`s differ. One cause publishes a type once for a key. */
export const effectOf = ({ key, headers }: Sent) => `${headers.EventType} of ${key} caused by ${headers.CorrelationId}`;
