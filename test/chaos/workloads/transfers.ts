/** Every partition moves money between the same few accounts, so all batches in flight want the same rows. */
import { z } from 'zod';
import { apply, decode, pipeline, rows, table, topology, type EventOf, type Random } from '../../../index.ts';
import type { Sent } from '../history.ts';

export const TRANSFERS = 'chaos.transfers.v1';
const ACCOUNTS = 100;
export const ACCOUNT_KEYS = Array.from({ length: ACCOUNTS }, (_, index) => `account-${index}`);
/** An account is opened by its first transfer. It may be overdrawn, so timing cannot change its final balance. */
export const OPENING_CENTS = 1_000_000;

const transfer = z.object({ from: z.string(), to: z.string(), cents: z.int32() });
type Transfer = EventOf<typeof transfer>;

const sql = 'CREATE TABLE accounts (key text PRIMARY KEY, cents integer NOT NULL, interest integer NOT NULL DEFAULT 0)';
const accounts = table({ name: 'accounts', key: 'key', columns: { key: 'text', cents: 'integer' } });
const state = rows({
  from: [accounts, ({ payload }: Transfer) => payload.from],
  to: [accounts, ({ payload }: Transfer) => payload.to],
});

export const bank = topology({
  name: 'bank',
  group: 'bank',
  deadLetterTopic: 'chaos.transfers-dlq.v1',
  migrations: { name: 'bank', steps: [{ sql }] },
  pipelines: [
    pipeline(TRANSFERS, { state }, (records$) =>
      records$.pipe(
        decode(transfer),
        apply(({ payload }, { from, to }) => ({
          outcome: 'moved',
          state: {
            from: { key: payload.from, cents: (from?.cents ?? OPENING_CENTS) - payload.cents },
            to: { key: payload.to, cents: (to?.cents ?? OPENING_CENTS) + payload.cents },
          },
        })),
      ),
    ),
  ],
});

/** Another program's write. If a batch overwrites it, `cents - interest` is off. */
export const PAY_INTEREST = 'UPDATE accounts SET cents = cents + 1, interest = interest + 1 WHERE key = $1';

export function* transfers(random: Random): Generator<Sent> {
  for (let index = 0; ; index++) {
    const payer = random.below(ACCOUNTS);
    const payee = (payer + 1 + random.below(ACCOUNTS - 1)) % ACCOUNTS;
    const value = JSON.stringify({ from: ACCOUNT_KEYS[payer], to: ACCOUNT_KEYS[payee], cents: 1 + random.below(1000) });
    yield { topic: TRANSFERS, key: `transfer-${index}`, headers: { MessageId: `transfer-${index}` }, value };
  }
}
