/** Writes to Redis, and through its inbox marks to Postgres too. */
import { z } from 'zod';
import { apply, decode, dedupe, pipeline, topology } from '../../../index.ts';

const state = { needsRedis: true, load: async () => ({ read() {}, keep() {}, async save() {} }) };

export default topology({
  name: 'cached',
  group: 'cached',
  deadLetterTopic: 'cached.dlq',
  pipelines: [
    pipeline('cached.in', { state }, (records$) =>
      records$.pipe(
        decode(z.object({})),
        dedupe(),
        apply(() => ({ outcome: 'cached' })),
      ),
    ),
  ],
});
