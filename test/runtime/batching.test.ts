/** Batching is invisible: any batch size and concurrency give the result of handling events one at a time. */
import * as fc from 'fast-check';
import { createDatabase, type ScratchDatabase } from '../support/database.ts';
import { startEngine } from '../support/engine.ts';
import * as build from '../support/events.ts';

let db: ScratchDatabase;
beforeAll(async () => void (db = await createDatabase()));
afterAll(() => db.drop());

const guid = (kind: number, partition: number, n: number) => `0000000${kind}-0000-0000-0000-00000${partition}00000${n}`;
const below = (limit: number) => fc.nat(limit - 1);
const step = fc.record({
  partition: below(2),
  who: below(3),
  choice: below(4),
  kind: fc.constantFrom('Upserted', 'Upserted', 'Upserted', 'Upserted', 'Upserted', 'Blocked', 'Unblocked', 'Deleted'),
  Status: fc.constantFrom('Active', 'Active', 'Active', 'Active', 'Active', 'Blocked', 'Blocked', 'Deleted'),
  /** How far the version falls behind its place in the stream. */
  lateness: fc.constantFrom(0, 0, 0, 5, 20),
  fault: fc.constantFrom(...Array(8).fill(undefined), 'repeated', 'repeated', 'rejected', 'malformed'),
});
const steps = (count: number) => fc.array(step, { minLength: count, maxLength: count });

const builders = { ...build };

/** Names and phones are scarce, and each partition has its own: between partitions, timing would decide. */
const makers = {
  tenant: ({ partition, who, choice, kind, Status, fault }, Version, headers) =>
    builders[`tenant${kind}`](
      {
        Id: guid(1, partition, who),
        Name: fault === 'rejected' ? '' : `Firm ${partition}x${choice % 2}`,
        Status,
        Version,
      },
      headers,
    ),
  user: ({ partition, who, choice, kind, Status, fault }, Version, headers) =>
    builders[`user${kind}`](
      {
        Id: guid(2, partition, who),
        TenantId: guid(1, partition, who),
        PhoneNumber: fault === 'rejected' ? 'none' : `+7916000${partition}00${choice}`,
        Status,
        Version,
      },
      headers,
    ),
  project: ({ partition, who, choice, Status, fault }, Version, headers) =>
    build.projectUpserted(
      {
        Id: guid(3, partition, choice),
        DeveloperId: fault === 'rejected' ? null : guid(1, partition, who),
        Status: Status === 'Active' ? 'Archived' : 'Published',
        Version,
      },
      headers,
    ),
};

/** One topic at a time, since nothing orders two topics. Users come before their companies, and after. */
const PHASES = [
  ['tenant', 5],
  ['user', 14],
  ['tenant', 14],
  ['user', 30],
  ['project', 10],
] as const;
const histories = fc.tuple(...PHASES.map(([, count]) => steps(count))).map((phases) => {
  let place = 20;
  return phases.map((phase, index) => {
    const events: build.TestEvent[] = [];
    for (const each of phase) {
      const headers = { MessageId: `m-${++place}`, CreatedAt: new Date(Date.UTC(2026, 2, 1, 0, place)).toISOString() };
      const event = { ...makers[PHASES[index][0]](each, place - each.lateness, headers), partition: each.partition };
      if (each.fault === 'repeated') events.push({ ...(events.at(-1 - each.choice) ?? event) });
      events.push(each.fault === 'malformed' ? { ...event, value: '{' } : event);
    }
    return events;
  });
});

/** Each with the columns that hold a clock's time or a random id. Dependants come first. */
const TABLES = {
  'identity.refresh_sessions': [],
  'identity.role_assignments': ['id'],
  'identity.users': [],
  'identity.companies': [],
  'identity.talent_sync_state': [],
  'identity.project_versions': [],
  'pin_stream.inbox': ['marked_at'],
  'pin_stream.waiting': ['arrival', 'since', 'due_at', 'try_at', 'written_by'],
  // A batch counts a letter's failures as one.
  'pin_stream.dead_letters': ['created_at', 'closed_at', 'failures'],
};

/** Assignments are published in the order of their ids, so these must sort after the random one of a new user. */
const SIGN_IN_AND_GRANT = `
  INSERT INTO identity.refresh_sessions (id, user_id, status)
  SELECT id, id, 'Active' FROM identity.users WHERE status IN ('Invited', 'Active') ON CONFLICT DO NOTHING;
  INSERT INTO identity.role_assignments (id, user_id, role_id, company_id, scope_type, project_id, status, granted_at)
  SELECT ('ffffffff' || substr(md5(u.id::text || n), 9))::uuid, u.id, r.id, u.company_id, 'Project', ('00000003' || substr(u.id::text, 9, 27) || n)::uuid, 'Active', 'epoch'
  FROM identity.users u, identity.roles r, generate_series(0, 2) n WHERE u.status <> 'Archived' ON CONFLICT DO NOTHING`;

async function resultOf(history: build.TestEvent[][], tuning: { maxEvents: number; concurrency: number }) {
  const settings = {
    batch: { maxEvents: tuning.maxEvents, linger: '0ms' },
    concurrency: tuning.concurrency,
    waitDelays: ['1h'],
  };
  const engine = await startEngine({
    db,
    config: { topologies: { 'talent-sync': settings, 'chessboard-scopes': settings } },
  });
  try {
    await db.rows(
      Object.keys(TABLES)
        .map((table) => `DELETE FROM ${table}`)
        .join(';'),
    );
    for (const phase of history) {
      await engine.send(phase);
      await db.rows(SIGN_IN_AND_GRANT);
    }
    const tables = {};
    for (const [table, varying] of Object.entries(TABLES)) {
      const rows = await db.rows(`SELECT to_jsonb(t) - $1::text[] AS row FROM ${table} t ORDER BY 1`, [varying]);
      tables[table] = rows.map(({ row }) => row);
    }
    const published = (await engine.takeOutbox()).map(({ topic, key, headers, body }) => ({
      stream: `${topic} ${key}`,
      headers: { ...headers, MessageId: undefined },
      body,
    }));
    return {
      outcomes: history.flat().map(engine.outcomeOf),
      published: Object.groupBy(published, ({ stream }) => stream),
      tables,
    };
  } finally {
    await engine.close();
  }
}

test('batch size and concurrency change no table, outcome or published event', async () => {
  const seen = new Set<string>();
  const tunings = fc.record({
    maxEvents: fc.integer({ min: 2, max: 12 }),
    concurrency: fc.integer({ min: 1, max: 3 }),
  });
  await fc.assert(
    fc.asyncProperty(histories, tunings, async (history, tuning) => {
      const expected = await resultOf(history, { maxEvents: 1, concurrency: 1 });
      expect(await resultOf(history, tuning)).toEqual(expected);
      expect(await resultOf(history, { maxEvents: 1000, concurrency: 3 })).toEqual(expected);
      for (const outcome of expected.outcomes) seen.add(outcome.split(':')[0]);
    }),
    { seed: 2026, numRuns: 6, unbiased: true, endOnFailure: true },
  );
  expect([...seen].sort()).toEqual([
    'conflict',
    'created',
    'dead-lettered',
    'no-op',
    'revoked',
    'skipped-duplicate',
    'skipped-non-archived',
    'skipped-stale',
    'status-changed',
    'updated',
    'waiting',
  ]);
});
