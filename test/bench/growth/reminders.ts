// A visit sets as many timers as it says, which are due at once. A visit that sets none publishes a tombstone.
import { z } from 'zod';
import { apply, decode, fanOut, pipeline, table, topology } from '../../../index.ts';

const visitors = table({ name: 'visitors', key: 'id', columns: { id: 'text', events: 'integer' } });
const visit = z.object({ timers: z.int() });

export default topology({
  name: 'reminders',
  group: 'reminders',
  deadLetterTopic: 'dlq',
  migrations: {
    name: 'reminders',
    steps: [{ sql: 'CREATE TABLE visitors (id text PRIMARY KEY, events integer NOT NULL)' }],
  },
  pipelines: [
    pipeline('in', { state: visitors }, (records$) =>
      records$.pipe(
        decode({ Visited: visit, Reminded: visit }),
        apply(
          ({ key, type, time, payload: { timers } }, stored) => ({
            outcome: 'counted',
            state: { id: key, events: (stored?.events ?? 0) + 1 },
            schedule: Array.from({ length: timers }, (_, index) => ({
              name: `${index}`,
              at: time,
              type: 'Reminded' as const,
              payload: { timers: 0 },
            })),
            events: type === 'Visited' && timers === 0 ? [key] : [],
          }),
          { timers: ['Reminded'] },
        ),
        fanOut(['out'], (key) => [{ topic: 'out', key, type: 'Left', tombstone: true }]),
      ),
    ),
  ],
});
