// The peers' job as a topology: inbox, version guard, upsert and outbox.
import { z } from 'zod';
import { apply, decode, dedupe, fanOut, int64, pipeline, table, topology, versionGuard } from '../../../index.ts';

const account = z.object({
  id: z.guid(),
  name: z.string(),
  email: z.string(),
  status: z.string(),
  credit: z.int32(),
  version: int64,
});
const accounts = table({
  name: 'accounts',
  key: 'id',
  columns: { id: 'uuid', name: 'text', email: 'text', status: 'text', credit: 'integer', version: 'bigint' },
});

export default topology({
  name: 'accounts',
  group: 'accounts',
  deadLetterTopic: 'dlq',
  pipelines: [
    pipeline('in', { state: accounts }, (records$) =>
      records$.pipe(
        decode(account, { key: ({ id }) => id, version: ({ version }) => version }),
        dedupe(),
        versionGuard((stored) => stored?.version),
        apply(({ payload }) => ({ outcome: 'applied', state: payload, events: [payload] })),
        fanOut(['out'], (payload) => [{ topic: 'out', key: payload.id, type: 'AccountChanged', payload }]),
      ),
    ),
  ],
});
