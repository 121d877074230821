import { concatMap, EMPTY, filter, map, tap } from 'rxjs';
import { z } from 'zod';
import { apply, decode, dedupe, fanOut, pipeline, table, topology, versionGuard } from '../../index.ts';
import { startEngine } from '../support/engine.ts';
import { eventBuilder } from '../support/events.ts';

const state = table({ name: 'things', key: 'id', columns: { id: 'text' } });
const operators = {
  decode: () => decode(z.object({}), { version: () => 1 }),
  decodeUnversioned: () => decode(z.object({})),
  dedupe: () => dedupe(),
  versionGuard: () => versionGuard(() => null),
  apply: () => apply(() => ({ outcome: 'no-op' })),
  fanOut: () => fanOut(['out'], () => []),
};
const piping = (names) => (records$) => records$.pipe(...names.split(' ').map((name) => operators[name]()));

test.each([
  ['dedupe decode apply', 'has decode() after dedupe()'],
  ['decode versionGuard dedupe apply', 'has dedupe() after versionGuard()'],
  ['decode fanOut apply', 'has apply() after fanOut()'],
  ['decode apply apply', 'has apply() twice'],
  ['decode dedupe', 'has no apply()'],
  ['apply', 'has no decode()'],
])('refuses the order "%s" when it is declared', (names, fault) => {
  expect(() => pipeline('in', { state }, piping(names))).toThrow(
    `The pipeline of in ${fault}. The order is decode, enrich, dedupe, versionGuard, apply, fanOut.`,
  );
});

test('refuses a guard that has no version to compare', () => {
  expect(() => pipeline('in', { state }, piping('decodeUnversioned versionGuard apply'))).toThrow(
    'versionGuard() needs a version: pass { version } to decode().',
  );
});

test('refuses a pipe that is built but not returned', () => {
  const declare = (records$) => piping('decode apply')(records$) && EMPTY;
  expect(() => pipeline('in', { state }, declare)).toThrow('must return records$.pipe(…)');
});

test('names what a declaration in plain JavaScript lacks', () => {
  expect(() => pipeline('in', {} as any, piping('decode apply'))).toThrow('The pipeline of in needs { state }');
  expect(() => topology({ name: 'a', group: 'a', pipelines: [] } as any)).toThrow('topology() needs deadLetterTopic.');
});

test('plain RxJS operators work between ours', async () => {
  const declared = pipeline('in', { state }, (records$) =>
    records$.pipe(
      decode(z.object({ Id: z.string() })),
      concatMap(async (event) => ({ ...event, loud: event.payload.Id.toUpperCase() })),
      dedupe(),
      filter(({ key }) => key !== 'dropped'),
      tap(({ key }) => {
        if (key === 'throws') throw new Error('A fault in a tap');
      }),
      apply(({ payload, loud }) => ({ outcome: 'kept', state: { id: payload.Id }, events: [loud] })),
      filter(({ key }) => key !== 'quiet'),
      map((event) => ({ ...event, type: 'Shouted' })),
      fanOut(['out'], (key, { type }) => [{ topic: 'out', key, type, payload: {} }]),
    ),
  );
  const migrations = { name: 'things', steps: [{ sql: 'CREATE TABLE things (id text PRIMARY KEY)' }] };
  const things = topology({ name: 'things', group: 'g', deadLetterTopic: 'dlq', migrations, pipelines: [declared] });
  const rig = await startEngine({ topologies: [things] });
  try {
    const events = ['dropped', 'throws', 'quiet', 'plain'].map((Id) => eventBuilder('in', 'Thing')({ Id }));
    expect(await rig.send(events)).toEqual(['skipped-filtered', 'dead-lettered:HANDLER_FAILED', 'kept', 'kept']);
    expect(await rig.db.rows('SELECT id FROM things ORDER BY id')).toEqual([{ id: 'plain' }, { id: 'quiet' }]);
    expect(await rig.takeOutbox()).toMatchObject([
      { topic: 'dlq' },
      { key: 'PLAIN', headers: { EventType: 'Shouted' } },
    ]);
  } finally {
    await rig.close();
  }
});
