import { apply, compositeKey, decode, dedupe, fanOut, pipeline, table, topology } from '@pin/stream';
import { z } from 'zod';

const [WINDOW_MS, GRACE_MS] = [60_000, 30_000];
const startOf = (at: string) => new Date(Math.floor(Date.parse(at) / WINDOW_MS) * WINDOW_MS);

const view = z.object({ page: z.string(), at: z.iso.datetime({ offset: true }) });
const events = { PageViewed: view, WindowEnded: view };

const sql = `CREATE TABLE page_views (
  page text, start timestamptz, views integer NOT NULL, closed boolean NOT NULL, PRIMARY KEY (page, start))`;
const windows = table({
  name: 'page_views',
  key: ['page', 'start'],
  columns: { page: 'text', start: 'timestamptz', views: 'integer', closed: 'boolean' },
});

export default topology({
  name: 'windows',
  group: 'site-windows',
  deadLetterTopic: 'site.views-dlq.v1',
  migrations: { name: 'windows', steps: [{ sql }] },
  pipelines: [
    pipeline('site.views.v1', { state: windows }, (records$) =>
      records$.pipe(
        decode(events, { key: ({ page, at }) => compositeKey(page, startOf(at)) }),
        dedupe(),
        apply(
          ({ type, payload }, stored) => {
            const window = stored ?? { page: payload.page, start: startOf(payload.at), views: 0, closed: false };
            if (window.closed) return { outcome: 'late' };
            if (type === 'WindowEnded')
              return { outcome: 'closed', state: { ...window, closed: true }, events: [window] };
            const at = new Date(window.start.getTime() + WINDOW_MS + GRACE_MS);
            return {
              outcome: 'counted',
              state: { ...window, views: window.views + 1 },
              schedule: stored ? [] : [{ name: 'close', at, type: 'WindowEnded', payload }],
            };
          },
          { timers: ['WindowEnded'] },
        ),
        fanOut(['site.view-counts.v1'], ({ page, start, views }) => [
          { topic: 'site.view-counts.v1', key: page, type: 'ViewsCounted', payload: { page, start, views } },
        ]),
      ),
    ),
  ],
});
