/** Counts records by key, with no dedupe and no version: only stored positions keep it exact. */
import { z } from 'zod';
import { apply, decode, fanOut, pipeline, table, topology } from '../../index.ts';

const tallies = table({ name: 'tallies', key: 'id', columns: { id: 'text', total: 'integer' } });
const sql = 'CREATE TABLE tallies (id text PRIMARY KEY, total integer); CREATE TABLE recoveries (total integer)';

export default topology({
  name: 'tally',
  group: 'tally',
  deadLetterTopic: 'tally.dlq',
  migrations: { name: 'tally', steps: [{ sql }] },
  recovery: {
    run: async (sql) => {
      await sql.query('INSERT INTO recoveries SELECT coalesce(sum(total), 0) FROM tallies');
    },
  },
  pipelines: [
    pipeline('tally.in', { state: tallies }, (records$) =>
      records$.pipe(
        decode(z.object({ Id: z.string() }), { key: ({ Id }) => Id }),
        apply(({ payload: { Id } }, stored) => ({
          outcome: 'counted',
          state: { id: Id, total: (stored?.total ?? 0) + 1 },
        })),
        fanOut(['tally.out'], () => []),
      ),
    ),
  ],
});
