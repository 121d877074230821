import * as fc from 'fast-check';
import { readBacklog } from '../../runtime/backlog.ts';
import { claimCalls } from '../../state/calls/calls.ts';
import { noteHeads } from '../../state/heads.ts';
import { deleteFromOutbox, outboxSpans, outboxTopics, overfullTopics, readOutbox } from '../../state/outbox/outbox.ts';
import { outboxBacklog } from '../../state/outbox/unsent.ts';
import { deleteUrgentEvents, hasUrgentEvents, readUrgentEvents } from '../../state/outbox/urgent-events.ts';
import { readOverview } from '../../state/overview.ts';
import { firstTimerTime, hasTimers, readDue } from '../../state/timers/timers.ts';
import { WOKEN } from '../../state/waiting/waiting.ts';
import { claimWaiting, findWork, oldestWoken, wakeForArrivals } from '../../state/waiting/waking.ts';
import { takeBackup } from '../services/backup.ts';
import { begin, holdSession } from '../support/locks.ts';
import { startEngines } from '../support/stepped-engine.ts';

const own = { topology: 't', pipeline: 'p', topic: 'p' };
const TABLES = ['timers', 'calls', 'waiting', 'arrivals', 'outbox_bundles'];
const WAKE_ALL = `UPDATE pin_stream.waiting SET try_at = ${WOKEN}`;
const EMPTY_ALL = TABLES.map((table) => `DELETE FROM pin_stream.${table}`).join(';');

/** Adds `count` rows to each queue, for the time `at`. */
const fill = (count: number, { at = 'now()', lane = 'p' } = {}) => {
  const [place, rows] = [`gen_random_uuid(), 't', '${lane}', random()`, `FROM generate_series(1, ${count})`];
  return `
    INSERT INTO pin_stream.timers SELECT ${place}, 'x', ${at}, gen_random_uuid(), '', '', '[]' ${rows};
    INSERT INTO pin_stream.calls (id, topology, pipeline, key, name, try_at, record_key, record_value, record_headers)
      SELECT ${place}, 'x', ${at}, '', '', '[]' ${rows};
    INSERT INTO pin_stream.waiting (id, topology, pipeline, key, try_at, record_timestamp, behind,
        code, dependency, attempts, record_topic, record_partition, record_offset, record_headers)
      SELECT ${place}, ${at}, floor(extract(epoch FROM ${at})), gen_random_uuid(), 'C', 'd', 0, 'p', 0, 0, '[]' ${rows};
    INSERT INTO pin_stream.arrivals (dependencies) SELECT '{other}' ${rows};
    INSERT INTO pin_stream.outbox_bundles (topic, events, lines, urgent_keys) SELECT '${lane}', 1, E'"k"\\t[]\\t', '"k"' ${rows}`;
};

const DIFFERENCES = Object.entries({
  timer: 'topology, pipeline, min(due_at) FROM pin_stream.timers GROUP BY 1, 2',
  call: 'topology, pipeline, name, min(try_at) FROM pin_stream.calls GROUP BY 1, 2, 3',
  waiting: 'topology, pipeline, min(arrival) FROM pin_stream.waiting GROUP BY 1, 2',
  try: 'topology, pipeline, min(try_at) FROM pin_stream.waiting WHERE try_at > to_timestamp(0) GROUP BY 1, 2',
  wake: 'topology, pipeline, min(try_at) FROM pin_stream.waiting WHERE try_at <= to_timestamp(0) GROUP BY 1, 2',
  woken: 'topology, min(record_timestamp) FROM pin_stream.waiting WHERE try_at IS DISTINCT FROM due_at GROUP BY 1',
  arrival: 'min(id) FROM pin_stream.arrivals HAVING count(*) > 0',
  outbox: 'topic, min(id) FROM pin_stream.outbox_bundles GROUP BY 1',
})
  .map(([queue, lowest]) => {
    const [heads, truth] = [`(SELECT * FROM pin_stream.${queue}_heads())`, `(SELECT ${lowest})`];
    return `SELECT '${queue}' AS queue FROM ((${heads} EXCEPT ALL ${truth}) UNION ALL (${truth} EXCEPT ALL ${heads})) AS wrong`;
  })
  .join(' UNION ALL ');

async function start() {
  const [{ db, engine }] = await startEngines(1);
  return { db, database: engine.database, note: () => noteHeads(engine.database, 0) };
}

const POLLS = {
  findWork: (sql) => findWork(sql, [own]),
  readDue: (sql) => readDue(sql, own, { until: 2e14, limit: 5, scheduledBy: 2e14 }),
  firstTimerTime: (sql) => firstTimerTime(sql, 't', ['p']),
  hasTimers: (sql) => hasTimers(sql, ['t']),
  oldestWoken: (sql) => oldestWoken(sql, 't', ['p']),
  readOverview: (sql) => readOverview(sql, own),
  outboxTopics,
  readOutbox: async (sql) => deleteFromOutbox(sql, 'p', (await readOutbox(sql, 'p')).records.slice(0, 1)),
  hasUrgentEvents: (sql) => hasUrgentEvents(sql, 'p'),
  readUrgentEvents: async (sql) => deleteUrgentEvents(sql, 'p', (await readUrgentEvents(sql, 'p')).records.slice(0, 1)),
  outboxSpans: (sql) => outboxSpans(sql, ['p']),
  overfullTopics: (sql) => overfullTopics(sql, ['p'], 10),
  outboxBacklog: (sql) => outboxBacklog(sql, ['p']),
  readBacklog,
  claimCalls: (sql) =>
    claimCalls(sql, { ...own, worker: crypto.randomUUID(), lease: 1 }, { name: 'x', limit: 5, withAbandoned: true }),
  claimWaiting: (sql) => claimWaiting(sql, own, 5),
  wakeForArrivals,
  noteHeads: (sql) => sql.query(`SELECT pin_stream.note_heads('0')`),
};

test('no poll walks the dead rows that a snapshot keeps, also while a writer stays open', async () => {
  const DEAD = 2000;
  const { db, database, note } = await start();
  await begin(db, 'SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT pg_current_xact_id()');
  await db.rows(`${fill(DEAD, { at: `now() - interval '1 hour'` })}; ${WAKE_ALL}; ${EMPTY_ALL}`);
  const READ = `SELECT sum(pg_stat_get_xact_tuples_returned(oid) + pg_stat_get_xact_blocks_fetched(oid))::integer AS count
    FROM pg_class WHERE relnamespace = 'pin_stream'::regnamespace`;
  async function costly() {
    const names: string[] = [];
    for (const [name, poll] of Object.entries(POLLS)) {
      await database.transaction(async (sql) => {
        const [before] = await sql.query<any>(READ);
        await poll(sql);
        const [after] = await sql.query<any>(READ);
        if (after.count - before.count > DEAD / 2) names.push(name);
      });
    }
    return names;
  }
  expect(await costly()).toEqual(Object.keys(POLLS));
  await note();
  expect(await costly()).toEqual([]);
  for (const statistics of ['SELECT', 'VACUUM ANALYZE']) {
    await db.rows(EMPTY_ALL);
    await db.rows(statistics);
    await db.rows(`${fill(2)}; ${WAKE_ALL}`);
    await note();
    await db.rows(fill(2));
    expect([statistics, await costly()]).toEqual([statistics, []]);
  }
});

test('G10: the heads are the lowest live keys, however writers, late commits and notes interleave', async () => {
  const { db, note } = await start();
  const sessions = [await holdSession(db), await holdSession(db), await holdSession(db)];
  const at = fc.integer({ min: -9, max: 9 }).map((days) => `(now() + interval '${days} days')`);
  const some = (table: string) =>
    `ctid = ANY(ARRAY(SELECT ctid FROM pin_stream.${table} ORDER BY id LIMIT 2 FOR UPDATE SKIP LOCKED))`;
  const change = fc.oneof(
    fc.record({ at, lane: fc.constantFrom('p', 'q') }).map((place) => fill(1, place)),
    at.map(
      (time) => `SAVEPOINT inner_one; UPDATE pin_stream.timers SET due_at = ${time} WHERE ${some('timers')};
        UPDATE pin_stream.calls SET try_at = ${time} WHERE ${some('calls')};
        UPDATE pin_stream.waiting SET try_at = ${time} WHERE ${some('waiting')}`,
    ),
    fc
      .constantFrom('NULL', WOKEN)
      .map((time) => `UPDATE pin_stream.waiting SET try_at = ${time} WHERE ${some('waiting')}`),
    fc.constant(TABLES.map((table) => `DELETE FROM pin_stream.${table} WHERE ${some(table)}`).join(';')),
  );
  const end = fc.constantFrom('COMMIT; BEGIN', 'COMMIT; BEGIN', 'ROLLBACK; BEGIN');
  const step = fc.tuple(fc.constantFrom(...sessions), fc.oneof(change, change, end), fc.boolean());
  for (const session of sessions) await session.query('BEGIN');
  for (const [session, statement, isNoted] of await fc.sample(step, { seed: 1, numRuns: 120 })) {
    await session.query(statement);
    for (const reader of [session, db.pool]) expect((await reader.query(DIFFERENCES)).rows).toEqual([]);
    if (isNoted) await note();
  }
});

test.each([
  ['under an old transaction id', (load: string) => load],
  ['as a replica', (load: string) => `SET LOCAL session_replication_role = replica; ${load}`],
  [
    'with the triggers off',
    (load: string) =>
      `ALTER TABLE pin_stream.timers DISABLE TRIGGER ALL; ${load}; ALTER TABLE pin_stream.timers ENABLE TRIGGER ALL`,
  ],
])('a timer that is loaded %s is found', async (_, around) => {
  const { db, note } = await start();
  await note();
  await db.rows(
    around(`INSERT INTO pin_stream.timers
      VALUES (gen_random_uuid(), 't', 'p', 'k', 'x', now(), gen_random_uuid(), '', '', '[]', now(), '3')`),
  );
  expect(await db.count('pin_stream.timer_heads()')).toBe(1);
});

test('a note that a restore brings is not believed, and the rows that it brings are found', async () => {
  const { db, note } = await start();
  await note();
  // As from a server whose transaction ids were far ahead.
  await db.rows(`UPDATE pin_stream.heads SET snapshot = '9000000000:9000000000:'; ${fill(1)}`);
  expect(await db.rows(DIFFERENCES)).toEqual([]);

  const backup = await takeBackup(db.url);
  await db.rows(EMPTY_ALL);
  await note();
  await backup.replaceTables('--schema=pin_stream', '--table=timers');
  expect([await db.count('pin_stream.timers'), await db.rows(DIFFERENCES)]).toEqual([1, []]);
});
