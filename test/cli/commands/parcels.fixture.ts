import { z } from 'zod';
import { apply, decode, dedupe, pipeline, table, topology } from '../../../index.ts';

const sql = `CREATE TABLE depots (name text PRIMARY KEY);
  CREATE TABLE parcels (id text PRIMARY KEY, depot text NOT NULL REFERENCES depots)`;
const parcels = table({ name: 'parcels', key: 'id', columns: { id: 'text', depot: 'text' } });

export default topology({
  name: 'parcels',
  group: 'parcels',
  deadLetterTopic: 'post.parcels-dlq',
  migrations: { name: 'parcels', steps: [{ sql }] },
  pipelines: [
    pipeline('post.parcels', { state: parcels }, (records$) =>
      records$.pipe(
        decode({ ParcelSent: z.object({ id: z.string(), depot: z.string() }) }, { key: ({ id }) => id }),
        dedupe(),
        apply(({ payload }) => ({ outcome: 'sent', state: payload })),
      ),
    ),
  ],
});
