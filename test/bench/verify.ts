import assert from 'node:assert/strict';
import { inboxId } from '../../state/inbox/inbox.ts';
import type { Arrivals } from '../../tools/load/arrivals.ts';
import type { Rig } from '../../tools/load/rig.ts';
import { inputChunks } from './input.ts';

/** Of a table's rows in any order, less the columns that differ from run to run. */
const digestOf = (table: string, ...unstable: string[]) =>
  `(SELECT sum(hashtextextended((to_jsonb(t) - '{${unstable.join()}}'::text[])::text, 0)) FROM ${table} AS t)`;
const count = (table: string) => `(SELECT count(*) FROM ${table})::int`;
const overAggregates = (company: string, user: string) =>
  `((SELECT sum(${company}) FROM identity.companies) + (SELECT sum(${user}) FROM identity.users))::int`;

/** Timing decides which blocks overtake, and so which marks they leave, how often a user is published, and since when they are blocked. */
const SYNC_MARKS = '(SELECT * FROM pin_stream.inbox WHERE id NOT IN (SELECT unnest($1::uuid[])))';
const OVERTAKING_COLUMNS = [
  'version',
  'blocked_at',
  'talent_blocked_at',
  'talent_block_version',
  'status_before_early_block',
];
const blockMarks = new Map<number, string[]>();

function marksOfBlocks(events: number): string[] {
  const marks: string[] = [];
  for (const chunk of inputChunks(events)) {
    for (const record of chunk) {
      const { EventType, MessageId } = Object.fromEntries(record.headers);
      if (String(EventType).includes('UserBlockedEvent'))
        marks.push(inboxId('talent-blocks', `talent-sync:user-blocked:${String(MessageId)}`));
    }
  }
  return marks;
}

const STATE = `SELECT ${count('identity.companies')} AS companies, ${count('identity.users')} AS users,
  ${count('identity.role_assignments')} AS assignments, ${count('identity.talent_sync_state')} AS "syncStates",
  ${count(`${SYNC_MARKS} AS marks`)} AS inbox, ${count('pin_stream.outbox')} AS outbox,
  ${count('pin_stream.waiting')} AS waiting, ${count('pin_stream.dead_letters')} AS "deadLetters",
  ${overAggregates('replica_version', 'replica_version')} AS applied,
  ${overAggregates('version', 'version + access_version')} AS published,
  left(md5(concat_ws(' ', ${digestOf('identity.companies')}, ${digestOf('identity.users', ...OVERTAKING_COLUMNS)},
    ${digestOf('identity.role_assignments', 'id')}, ${digestOf('identity.talent_sync_state')},
    ${digestOf(SYNC_MARKS, 'marked_at')})), 12) AS digest`;

/** By the number of events: the state that the first run on them left. An earlier commit has other columns. */
const digests = new Map<string, string>();

/**
 * Throws unless the database is what `events` generated events leave, the same as after every other run on them, and
 * every outgoing event arrived in order. Each incoming and each outgoing event takes the next version of its row, so
 * versions add up to their numbers. Without `arrivals`, the outgoing events must be in the outbox.
 */
export async function verify({ database }: Rig, events: number, arrivals?: Arrivals, isEarlier = false) {
  if (!blockMarks.has(events)) blockMarks.set(events, marksOfBlocks(events));
  const [state] = await database.longTransaction((sql) =>
    sql.query<Record<string, any>>(STATE, [blockMarks.get(events)]),
  );
  const { companies, users, published, digest } = state!;
  const alike = `${events} ${isEarlier}`;
  if (!digests.has(alike)) digests.set(alike, digest);
  assert.deepEqual(state, {
    companies: Math.min(200, Math.ceil(events / 10)),
    users,
    assignments: users,
    syncStates: companies + users,
    inbox: events,
    outbox: arrivals ? 0 : published,
    waiting: 0,
    deadLetters: 0,
    applied: events,
    published,
    digest: digests.get(alike),
  });
  if (arrivals) {
    const { events: arrived, versioned, outOfOrder } = arrivals;
    assert.deepEqual({ arrived, versioned, outOfOrder }, { arrived: published, versioned: published, outOfOrder: 0 });
  }
  return { outgoing: published as number, digest: digest as string };
}
