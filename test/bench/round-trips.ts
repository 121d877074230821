// Counts round trips in Postgres's wire protocol. One begins when a client sends a statement after it has had an answer.

export interface Trips {
  /** The transactions that committed marks to the inbox. */
  batches: number;
  /** Of all transactions that use the inbox or the job's tables, so also of reads ahead and of tries that fail. */
  ofBatches: number;
  /** Of the relay, the polls and the chores. */
  ofOthers: number;
}

const WRITES_MARKS = /INSERT INTO pin_stream\.inbox\b/;
const USES_MARKS = /(INTO|FROM|JOIN) pin_stream\.inbox\b/;
const PRUNES_MARKS = /DELETE FROM pin_stream\.inbox\b/;
/** A type and a length. */
const HEAD = 5;

/** Cuts one direction of a connection into messages. */
class Messages {
  #rest: Buffer;

  constructor(start = '') {
    this.#rest = Buffer.from(start);
  }

  get isBetween(): boolean {
    return this.#rest.length === 0;
  }

  *read(chunk: Buffer): Generator<[type: string, body: Buffer]> {
    let rest = this.isBetween ? chunk : Buffer.concat([this.#rest, chunk]);
    for (let end; rest.length >= HEAD && rest.length >= (end = 1 + rest.readInt32BE(1)); rest = rest.subarray(end))
      yield [String.fromCharCode(rest[0]!), rest.subarray(HEAD, end)];
    this.#rest = rest;
  }
}

function firstTwoStrings(body: Buffer): [string, string] {
  const end = body.indexOf(0);
  return [body.toString('utf8', 0, end), body.toString('utf8', end + 1, body.indexOf(0, end + 1))];
}

export class RoundTrips {
  readonly #tables: RegExp;
  #trips: Trips = { batches: 0, ofBatches: 0, ofOthers: 0 };

  constructor(tables: RegExp) {
    this.#tables = tables;
  }

  /** Of the transactions that have ended since the last call. */
  take(): Trips {
    const trips = this.#trips;
    this.#trips = { batches: 0, ofBatches: 0, ofOthers: 0 };
    return trips;
  }

  /** Takes the bytes of one connection without TLS, from its start. */
  watchConnection() {
    // The first message has no type of its own, and begins no round trip.
    const [requests, answers] = [new Messages('^'), new Messages()];
    const prepared = new Map<string, string>();
    let transaction = { trips: 0, statements: [] as string[], hasFailed: false };
    let [unanswered, hasAnswer, isInStatement] = [0, false, false];

    const sent = (chunk: Buffer) => {
      // A long request comes in pieces, and its first statements may be answered before its last piece has come.
      const isNew = requests.isBetween && !isInStatement;
      if (isNew && (hasAnswer || transaction.trips === 0))
        [transaction.trips, hasAnswer] = [transaction.trips + 1, false];
      for (const [type, body] of requests.read(chunk)) {
        if (type === 'P') prepared.set(...firstTwoStrings(body));
        if (type === 'B') transaction.statements.push(prepared.get(firstTwoStrings(body)[1]) ?? '');
        if (type === 'Q') transaction.statements.push(body.toString());
        // A simple query, a Sync and the start of a session are each answered by one ReadyForQuery.
        if ('QS^'.includes(type)) unanswered++;
        isInStatement = 'PBDE'.includes(type);
      }
    };
    const answered = (chunk: Buffer) => {
      hasAnswer = true;
      for (const [type, body] of answers.read(chunk)) {
        if (type === 'E' || (type === 'C' && body.includes('ROLLBACK'))) transaction.hasFailed = true;
        if (type !== 'Z' || --unanswered > 0 || body.toString() !== 'I' || isInStatement || !requests.isBetween)
          continue;
        this.#count(transaction.trips, transaction.statements, transaction.hasFailed);
        transaction = { trips: 0, statements: [], hasFailed: false };
      }
    };
    return { sent, answered };
  }

  #count(trips: number, statements: string[], hasFailed: boolean): void {
    const has = (pattern: RegExp) => statements.some((text) => pattern.test(text));
    this.#trips[has(this.#tables) || (has(USES_MARKS) && !has(PRUNES_MARKS)) ? 'ofBatches' : 'ofOthers'] += trips;
    if (has(WRITES_MARKS) && !hasFailed) this.#trips.batches++;
  }
}
