import { randomUUID } from 'node:crypto';
import type { OutboundRecord } from '../../../core/record.ts';

const ACCOUNTS = 100_000;
const CHUNK = 2000;

interface Account {
  readonly id: string;
  version: number;
  credit: number;
  last?: OutboundRecord;
}

/** Events over 100,000 accounts, of which 3% are repeats and 2% stale, and what they must come to. */
export class AccountEvents {
  applied = 0;
  readonly #accounts = new Map<number, Account>();
  #made = 0;

  *next(count: number): Generator<OutboundRecord[]> {
    for (let left = count; left > 0; left -= CHUNK)
      yield Array.from({ length: Math.min(left, CHUNK) }, () => this.#event(++this.#made));
  }

  /** Of the rows that all events so far must leave. */
  sums() {
    const sum = (field: 'version' | 'credit') => this.#accounts.values().reduce((all, one) => all + one[field], 0);
    return { rows: this.#accounts.size, version: sum('version'), credit: sum('credit') };
  }

  #event(n: number): OutboundRecord {
    const index = Math.floor(Math.random() * ACCOUNTS);
    const account = this.#accounts.get(index) ?? { id: randomUUID(), version: 0, credit: 0 };
    this.#accounts.set(index, account);
    if (n % 100 < 3 && account.last) return account.last;
    const isStale = n % 100 > 97 && account.last;
    if (!isStale) [this.applied, account.version, account.credit] = [this.applied + 1, account.version + 1, n];
    const { id, version } = account;
    const holder = { name: `Account holder ${n}`, email: `holder${n}@example.com` };
    return (account.last = {
      key: id,
      value: JSON.stringify({ id, ...holder, status: 'Active', credit: n, version }),
      headers: [
        ['MessageId', randomUUID()],
        ['EventType', 'AccountUpserted'],
      ],
    });
  }
}
