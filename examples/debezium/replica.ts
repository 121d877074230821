import { apply, decimal, decode, dedupe, int64, pipeline, table, topology } from '@pin/stream';
import { z } from 'zod';

const written = z.object({ after: z.object({ id: int64, name: z.string(), price: decimal }) });
// The types are Debezium's `op`: read in a snapshot, created, updated and deleted.
const changes = { r: written, c: written, u: written, d: z.object({}) };

const sql = 'CREATE TABLE products (id bigint PRIMARY KEY, name text NOT NULL, price numeric NOT NULL)';
const products = table({ name: 'products', key: 'id', columns: { id: 'bigint', name: 'text', price: 'numeric' } });

export default topology({
  name: 'replica',
  group: 'shop-replica',
  deadLetterTopic: 'shop.replica-dlq.v1',
  migrations: { name: 'replica', steps: [{ sql }] },
  pipelines: [
    pipeline('shop.public.products', { state: products }, (records$) =>
      records$.pipe(
        // A tombstone follows each delete, and is all that compaction leaves of it.
        decode(changes, { tombstones: 'tombstone' }),
        dedupe(),
        apply((change, stored) => {
          if (change.type === 'd' || change.type === 'tombstone')
            return stored ? { outcome: 'deleted', state: null } : { outcome: 'no-op' };
          return { outcome: stored ? 'updated' : 'created', state: change.payload.after };
        }),
      ),
    ),
  ],
});
