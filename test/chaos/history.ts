import type { Offsets } from '../support/kafka.ts';
import type { Holder } from './stream.ts';

/** A record as text, under its topic's declared name. */
export interface Message {
  topic: string;
  partition: number;
  offset: number;
  key: string;
  headers: Record<string, string>;
  /** Null for a tombstone. */
  value: string | null;
  /** When it was sent. Only what was read from Kafka has one. */
  timestamp?: number;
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
  /** What the operator did, and what came of the users and companies `ids`. `expected` has what Talent alone makes of the users. */
  pin: { ids: string[]; changes: Change[]; published: Sent[]; users: Row[]; expected: Row[] };
  /** What was published of the users whom `talent-blocks` may block early, in place of `actual` and `expected`. */
  overtaken: { published: Sent[]; expected: Sent[] };
  /** By consumer, the users that it holds. */
  replicas: Record<string, Row[]>;
  counters: Row[];
  accounts: Row[];
  orders: Row[];
  totals: Row[];
  shared: Shared;
  /** What the workloads have published. */
  outputs: Sent[];
  /** By offset: where the partition ends, what has a row, and where it began after each expiry. */
  samples: { end: number; stored: Set<number>; expiries: number[]; gaps: Gap[] };
  /** The journal's dead letters that were replayed with success. */
  replayed: number;
  restores: Restore[];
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

/** The rows that another program writes too, and its notes of what it did, in order. */
export interface Shared {
  tills: { key: string; cents: number }[];
  tillMoves: { key: string; cents: number }[];
  shelves: Row[];
  /** After `sold` sales. A null price is a tag that was deleted. */
  tagChanges: { key: string; sold: number; price: number | null }[];
  signs: Row[];
  /** Of users' and companies' versions. */
  raises: { key: string; found: number; stored: number }[];
  versions: { key: string; version: number }[];
  revokedSessions: number;
  /** The users who ever had an Active session while they were Blocked or Archived. */
  outlived: string[];
}

/** A restore's window lasts from its start until what its recovery published is in Kafka. In epoch milliseconds. */
export interface Restore {
  backedUpAt: number;
  from: number;
  to: number;
}

export interface Gap {
  from: number;
  to: number;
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

export const inWindow = (restores: Restore[], time: number | undefined) =>
  restores.some(({ from, to }) => from <= time! && time! <= to);

export const whereOf = ({ key, topic }: Sent) => `${key} on ${topic}`;

/** All that identity has published. */
export const allPublished = ({ actual, pin, overtaken }: History) => [
  ...actual.published,
  ...pin.published,
  ...overtaken.published,
];

/** A topic's records without those that the feeder repeated. */
export function firstDeliveries(input: Message[], topic: string): Message[] {
  const seen = new Set<string | undefined>();
  return input.filter((each) => each.topic === topic && seen.size < seen.add(each.headers.MessageId).size);
}

/** Names a published event by its cause. One cause publishes a type once for a key. */
export const effectOf = ({ key, headers }: Sent) => `${headers.EventType} of ${key} caused by ${headers.CorrelationId}`;
