import { apply, decode, dedupe, int64, pipeline, rows, table, topology, type EventOf } from '@pin/stream';
import { z } from 'zod';

const transfer = z.object({ from: z.string(), to: z.string(), cents: int64 });
type Transfer = EventOf<typeof transfer>;

const sql = `CREATE TABLE accounts (id text PRIMARY KEY, cents bigint NOT NULL CHECK (cents >= 0));
  INSERT INTO accounts VALUES ('bank', 1000000)`;
const accounts = table({ name: 'accounts', key: 'id', columns: { id: 'text', cents: 'bigint' } });

const state = rows({
  from: [accounts, ({ payload }: Transfer) => payload.from],
  to: [accounts, ({ payload }: Transfer) => payload.to],
});

export default topology({
  name: 'transfers',
  group: 'bank-transfers',
  deadLetterTopic: 'bank.transfers-dlq.v1',
  migrations: { name: 'transfers', steps: [{ sql }] },
  pipelines: [
    pipeline('bank.transfers.v1', { state }, (records$) =>
      records$.pipe(
        decode(transfer),
        dedupe(),
        apply(({ payload }, { from, to }) => {
          if (!from || from.cents < payload.cents) return { reject: 'NO_FUNDS', reason: 'The balance is too low.' };
          if (from === to) return { outcome: 'no-op' };
          const debited = { ...from, cents: from.cents - payload.cents };
          const credited = { id: payload.to, cents: (to?.cents ?? 0n) + payload.cents };
          return { outcome: 'moved', state: { from: debited, to: credited } };
        }),
      ),
    ),
  ],
});
