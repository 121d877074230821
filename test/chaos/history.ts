import type { Offsets } from '../support/kafka.ts';
import type { Holder } from './stream.ts';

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
  holders: Holder[];
  /** What the operator did, and what came of it. These users are no part of `actual` or `expected`. */
  pin: { changes: Change[]; published: Sent[]; users: Row[] };
  /** What was published of the users whom `talent-blocks` may block early, in place of `actual` and `expected`. */
  overtaken: { published: Sent[]; expected: Sent[] };
  /** By consumer, the users that it holds. */
  replicas: Record<string, Row[]>;
  counters: Row[];
  accounts: Row[];
  restores: number;
  /** The inbox marks and dead letters' ids that the final database got in a recovery, after the topology's name. */
  withheld: Set<string>;
  /** DLQ rows that the final database ever had in its outbox. In Kafka, a second one looks like a harmless repeat. */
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
  log: string;
}

/** A request to the admin API that was answered with success. */
export interface Change {
  userId: string;
  action: 'block' | 'unblock';
  askedAt: number;
  doneAt: number;
}

/** Gives one line for each violation. */
export type Checker = (history: History) => Iterable<string>;

export const positionOf = ({ topic, partition, offset }: Pick<Message, 'topic' | 'partition' | 'offset'>) =>
  `${topic}/${partition}@${offset}`;

/** Whether no input caused it: a recovery or the operator published it. */
export const isAnnouncement = ({ headers }: Sent) => headers.CorrelationId === headers.MessageId;

/** A recovery raises versions to the time in milliseconds, which no count of events reaches. */
export const isRaised = (version: unknown) => Number(version) > 1e12;

/** Names a published event across runs, whose `MessageId`s differ. One cause publishes a type once for a key. */
export const effectOf = ({ key, headers }: Sent) => `${headers.EventType} of ${key} caused by ${headers.CorrelationId}`;
