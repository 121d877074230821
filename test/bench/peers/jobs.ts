import { randomUUID } from 'node:crypto';
import { inChunks } from '../../../cli/chunks.ts';
import { Random } from '../../../core/random.ts';
import type { OutboundRecord } from '../../../core/record.ts';
import { AccountEvents, CHUNK, type Form } from './input.ts';

type Chunks = Iterable<OutboundRecord[]>;

/** The input of one run on the table `accounts`, and what it must come to. */
export interface Job {
  /** The topology's file, from the project's root, and the config that its topics need. */
  readonly module: string;
  readonly topics?: object;
  readonly setUp: string;
  /** A table without which the worker cannot handle the backlog. */
  readonly gate: string;
  readonly warmUp: (count: number) => Chunks;
  readonly backlog: (count: number) => Chunks;
  /** How many outgoing events the input so far must cause. */
  readonly outgoing: () => number;
  /** A query, and the rows that it must give after the input so far. */
  readonly check: string;
  readonly expected: () => object[];
}

function upserts(form: Form): Job {
  const input = new AccountEvents(form);
  return {
    module: `test/bench/peers/${form === 'events' ? 'accounts' : 'mirror'}.ts`,
    topics: form === 'debezium' ? { in: { metadata: 'debezium' } } : {},
    setUp: `CREATE TABLE accounts (id uuid PRIMARY KEY, name text NOT NULL, email text NOT NULL, status text NOT NULL,
      credit integer NOT NULL, version bigint NOT NULL)`,
    gate: 'accounts',
    warmUp: (count) => input.next(count),
    backlog: (count) => input.next(count),
    outgoing: () => (form === 'events' ? input.applied : 0),
    check: `SELECT count(*)::float8 AS rows, sum(version)::float8 AS version, sum(credit)::float8 AS credit FROM accounts
      WHERE name = 'Account holder ' || credit AND email = 'holder' || credit || '@example.com'`,
    expected: () => [input.sums()],
  };
}

/** The backlog is the warm-up over and over. */
function repeats(): Job {
  const job = upserts('events');
  let sent: OutboundRecord[] = [];
  return {
    ...job,
    gate: 'pin_stream.inbox',
    warmUp: (count) => inChunks((sent = [...job.warmUp(count)].flat()), CHUNK),
    backlog: (count) => made(count, (index) => sent[index % sent.length]!),
  };
}

/** A transfer's key is its payer, so every partition credits every account. No account runs dry. */
function transfers(): Job {
  const [accounts, opening] = [100, 1e12];
  const balances = Array.from({ length: accounts }, (_, index) => ({ id: `account-${100 + index}`, cents: opening }));
  const random = new Random(1);
  function transfer(): OutboundRecord {
    const payer = random.below(accounts);
    const [from, to] = [balances[payer]!, balances[(payer + 1 + random.below(accounts - 1)) % accounts]!];
    const cents = 1 + random.below(1000);
    [from.cents, to.cents] = [from.cents - cents, to.cents + cents];
    const value = JSON.stringify({ from: from.id, to: to.id, cents });
    return { key: from.id, value, headers: [['MessageId', randomUUID()]] };
  }
  return {
    module: 'examples/transfers/transfers.ts',
    setUp: `DELETE FROM accounts; INSERT INTO accounts VALUES ${balances.map(({ id }) => `('${id}', ${opening})`).join()}`,
    gate: 'accounts',
    warmUp: (count) => made(count, transfer),
    backlog: (count) => made(count, transfer),
    outgoing: () => 0,
    check: 'SELECT id, cents::float8 FROM accounts ORDER BY id',
    expected: () => balances,
  };
}

function* made(count: number, make: (index: number) => OutboundRecord): Chunks {
  for (let first = 0; first < count; first += CHUNK)
    yield Array.from({ length: Math.min(CHUNK, count - first) }, (_, index) => make(first + index));
}

export const JOBS = {
  accounts: () => upserts('events'),
  mirror: () => upserts('debezium'),
  'plain mirror': () => upserts('rows'),
  repeats,
  transfers,
};
