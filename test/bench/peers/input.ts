import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import type { OutboundRecord } from '../../../core/record.ts';

const ACCOUNTS = 100_000;
export const CHUNK = 2000;

interface Account {
  readonly id: string;
  version: number;
  credit: number;
  last?: OutboundRecord;
}

/** The peers' events, of which 3% are repeats and 2% stale; or only changes, as plain rows or as Debezium writes them. */
export type Form = 'events' | 'rows' | 'debezium';

const FIELDS = [
  { type: 'string', optional: false, name: 'io.debezium.data.Uuid', version: 1, field: 'id' },
  ...['name', 'email', 'status'].map((field) => ({ type: 'string', optional: false, field })),
  { type: 'int32', optional: false, field: 'credit' },
  { type: 'int64', optional: false, field: 'version' },
];

/** Puts a row into a record that the connector wrote, with its schemas. */
function debeziumWriter() {
  const [line] = readFileSync(new URL('../../fixtures/debezium/changes.jsonl', import.meta.url), 'utf8').split('\n');
  const [key, { schema, payload }] = ['key', 'payload'].map((part) => JSON.parse(JSON.parse(line!)[part]));
  for (const side of schema.fields.slice(0, 2)) side.fields = FIELDS;
  const [keyStart, start] = [{ ...key.schema, fields: FIELDS.slice(0, 1) }, schema].map(
    (each) => `{"schema":${JSON.stringify(each)},"payload":`,
  );
  return (after: { id: string; version: number }): OutboundRecord => ({
    key: `${keyStart}{"id":"${after.id}"}}`,
    value: `${start}${JSON.stringify({ ...payload, after, op: after.version === 1 ? 'c' : 'u' })}}`,
    headers: [],
  });
}

/** Events over 100,000 accounts, and what they must come to. */
export class AccountEvents {
  applied = 0;
  readonly #accounts = new Map<number, Account>();
  readonly #form: Form;
  readonly #asDebezium = debeziumWriter();
  #made = 0;

  constructor(form: Form) {
    this.#form = form;
  }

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
    const row = { id, ...holder, status: 'Active', credit: n, version };
    if (this.#form === 'debezium') return this.#asDebezium(row);
    if (this.#form === 'rows') return { key: id, value: JSON.stringify(row), headers: [] };
    return (account.last = {
      key: id,
      value: JSON.stringify(row),
      headers: [
        ['MessageId', randomUUID()],
        ['EventType', 'AccountUpserted'],
      ],
    });
  }
}
