/**
 * A generated stream, arranged so that timing cannot change its result.
 *
 * A user's events that wait for a company are applied in version order, while the same events behind the company are
 * applied as they come, and a late one is stale. So a company either is a founder, applied before any user is sent, or
 * is late, and races users whose events come in version order. Project assignments belong to users whom Talent does not
 * know, one project each, so no two partitions write one row.
 */
import { generateEvents } from '../support/samples.ts';
import { hash, Random, uuidAt } from '../../identity/samples/random.ts';
import { START_TIME } from '../../identity/samples/world.ts';
import { CHESSBOARD_PROJECTS, TALENT_TENANTS, TALENT_USERS } from '../../identity/topics.ts';
import type { Sent } from './history.ts';

const SHARES = { duplicates: 0.05, disorder: 0.05, bad: 0.01, projects: 0.04 };
/** Few creations, so that each user has many events to keep in order. */
const MIX = { creations: 15, updates: 70, statuses: 15 };
/** Every company is created within this many records, however late the generator delivers it. */
const OPENING = 1000;
const OPERATOR_USERS = 20;
/** Talent blocks or unblocks one of those after so many records. */
const CONTEST_EVERY = 100;
/** As often, it renames one of the companies that another program writes too. */
const SHARED_COMPANIES = 4;

/** A user who holds an assignment on a project, and one on its developer. */
export interface Holder {
  userId: string;
  projectId: string;
  companyId: string;
}

export type Stream = ReturnType<typeof planStream>;

export function payloadOf({ value }: Sent) {
  try {
    return JSON.parse(value!);
  } catch {
    return undefined;
  }
}

/** The late companies arrive within the first `events` records. The stream goes on after those for as long as asked. */
export function planStream(seed: number, events: number) {
  const companies = Math.max(30, Math.min(200, Math.ceil(events / 100)));
  const generated = generateEvents({ ...SHARES, mix: MIX, seed, companies, events: 1e9, partitions: 1 }).map(
    ({ topic, key, value, headers }): Sent => ({
      topic,
      key: String(key),
      value: String(value),
      headers: Object.fromEntries(headers.map(([name, content]) => [name, String(content)])),
    }),
  );
  const planned = Array.from({ length: Math.max(events, OPENING) }, () => generated.next().value!);

  const opening = planned.slice(0, OPENING).filter(({ topic }) => topic === TALENT_TENANTS);
  const late = [...new Set(opening.map(({ key }) => key))].sort().filter((_, index) => index % 10 === 5);
  // The last one never comes, so its users still wait at the end.
  const arrivals = new Map(late.map((id, index) => [id, Math.floor((events * 0.9 * (index + 1)) / late.length)]));
  arrivals.set(late.at(-1)!, Infinity);
  const founding = new Set(opening.filter(({ key }) => !arrivals.has(key)));

  const userIds = Array.from({ length: OPERATOR_USERS }, (_, index) => uuidAt(1, seed, index));
  const contest = contestOver(userIds, [...founding][0]!.key, new Random(hash(seed, 207)));
  for (const _ of userIds) founding.add(contest.next().value);
  const companyIds = Array.from({ length: SHARED_COMPANIES }, (_, index) => uuidAt(3, seed, index));
  const renamings = renamingsOf(companyIds);
  for (const _ of companyIds) founding.add(renamings.next().value);

  function* unsent() {
    let count = 0;
    for (const records of [planned.filter((record) => !founding.has(record)), generated]) {
      for (const record of records) {
        yield record;
        if (++count % CONTEST_EVERY === 0) yield* [contest.next().value, renamings.next().value];
      }
    }
  }

  return {
    founding: [...founding],
    /** Those whom the operator blocks too. */
    userIds,
    companyIds,
    contestedIds: [...userIds, ...companyIds],
    lateCompanies: new Set(late),
    holders: holdersOf(planned, seed),
    rest: withLateCompanies(unsent(), arrivals),
  };
}

/** Creates the users. Then it blocks and unblocks every other one, by status events and by snapshots. */
function* contestOver(userIds: string[], TenantId: string, random: Random): Generator<Sent, never> {
  const versions = userIds.map(() => 0);
  for (let count = 0; ; count++) {
    const index = count < userIds.length ? count : 2 * random.below(userIds.length / 2);
    const [Id, Version] = [userIds[index]!, ++versions[index]!];
    const [Status, verb] = Version % 2 === 0 ? ['Blocked', 'Blocked'] : ['Active', 'Unblocked'];
    const FullName = { FirstName: 'Contested', LastName: `Version ${Version}`, MiddleName: null };
    const snapshot = { TenantId, FullName, PhoneNumber: `+7999000${1000 + index}`, Email: null, Status };
    const isSnapshot = Version === 1 || random.chance(0.5);
    const headers = {
      MessageId: uuidAt(2, Version, index),
      EventType: `User${isSnapshot ? 'Upserted' : verb}Event`,
      CreatedAt: new Date(START_TIME + count * 1000).toISOString(),
    };
    yield {
      topic: TALENT_USERS,
      key: Id,
      headers,
      value: JSON.stringify({ Id, Version, ...(isSnapshot && snapshot) }),
    };
  }
}

function* renamingsOf(companyIds: string[]): Generator<Sent, never> {
  const Requisites = { LegalName: null, Inn: null, Kpp: null, Ogrn: null, LegalAddress: null };
  for (let count = 0; ; count++) {
    const [Id, Version] = [companyIds[count % companyIds.length]!, count + 1];
    const snapshot = { Type: 'Developer', Name: `Shared ${count}`, LogoFileId: null, Requisites, Status: 'Active' };
    const headers = {
      MessageId: uuidAt(4, Version, 0),
      EventType: 'TenantUpsertedEvent',
      CreatedAt: new Date(START_TIME + count * 1000).toISOString(),
    };
    yield { topic: TALENT_TENANTS, key: Id, headers, value: JSON.stringify({ Id, Version, ...snapshot }) };
  }
}

function* withLateCompanies(records: Iterable<Sent>, arrivals: Map<string, number>): Generator<Sent> {
  const held = new Map([...arrivals.keys()].map((id) => [id, [] as Sent[]]));
  const arriving = new Map([...arrivals].map(([id, position]) => [position, id]));
  const highest = new Map<string, number>();
  const racing = new Set<string>();
  let position = 0;
  for (const record of records) {
    const company = arriving.get(position++);
    if (company) {
      yield* held.get(company)!;
      held.delete(company);
    }
    const { topic, key } = record;
    if (topic === TALENT_TENANTS && held.get(key)?.push(record)) continue;
    if (topic === TALENT_USERS) {
      const { TenantId, Version } = payloadOf(record) ?? {};
      if (arrivals.has(TenantId)) racing.add(key);
      const overtaken = Version < (highest.get(key) ?? 0);
      if (overtaken && racing.has(key)) continue;
      if (!overtaken) highest.set(key, Version);
    }
    yield record;
  }
}

/** Most projects have a few holders, and some have many. */
function holdersOf(records: Sent[], seed: number): Holder[] {
  const random = new Random(hash(seed, 201));
  const projects = records.filter(({ topic }) => topic === CHESSBOARD_PROJECTS).map(payloadOf);
  let count = 0;
  return [...new Map(projects.map(({ Id, DeveloperId }) => [Id, DeveloperId]))].flatMap(([projectId, companyId]) =>
    Array.from({ length: random.chance(0.01) ? 200 : random.below(5) }, () => ({
      userId: uuidAt(0, seed, count++),
      projectId,
      companyId,
    })),
  );
}
