import { randomUUID } from 'node:crypto';
import { PUBLISHED_EVENTS } from '../../../identity/model/published-events.ts';
import { EVENT_TIME, tenantBlocked, userBlocked, userDeleted } from '../../support/events.ts';
import { json } from '../../support/repair-desk.ts';
import { kind, openWorld, scopes, type World } from '../world.ts';

let w: World;
let invited, blocked, archived;

beforeAll(async () => {
  w = await openWorld();
  invited = await w.user();
  [blocked, archived] = [await w.user(invited.TenantId), await w.user()];
  await w.run(
    userBlocked({ Id: blocked.Id, Version: 2 }),
    userDeleted({ Id: archived.Id, Version: 2 }),
    tenantBlocked({ Id: archived.TenantId, Version: 2 }),
  );
});
afterAll(() => w.close());

async function republish(...args: string[]) {
  await json(w.cli(['republish', ...args, '--yes', '--json']));
  const { events } = await w.run();
  for (const { headers, body } of events) PUBLISHED_EVENTS[headers.EventType].parse(body);
  return events;
}
const keysOf = async (...args: string[]) => [...new Set((await republish(...args)).map(({ key }) => key))];

test('a Blocked user gets the block as it was made and then the snapshot, each under a new version', async () => {
  expect((await republish('users', blocked.Id)).map((event) => [kind(event), event.body])).toMatchObject([
    ['user-blocked', { Reason: 'TalentBlocked', BlockedAt: EVENT_TIME, Version: 3 }],
    ['user-upserted', { Status: 'Blocked', Version: 4 }],
  ]);
  expect(await w.row('users', blocked.Id)).toMatchObject({ version: '4', replica_version: '2', access_version: '1' });
});

test('companies and access are published too', async () => {
  expect((await republish('companies', '--company', archived.TenantId)).map(kind)).toEqual([
    'company-suspended',
    'company-upserted',
  ]);
  const access = new Map((await republish('access', '--all')).map((event) => [event.key, scopes(event)]));
  expect([access.size, access.get(invited.Id), access.get(archived.Id)]).toEqual([
    3,
    [`Organization:${invited.TenantId}`],
    [],
  ]);
});

test('it selects by either id, by company, and from where an earlier run stopped', async () => {
  const talentId = randomUUID();
  await w.update('users', archived.Id, `external_talent_user_id = '${talentId}'`);
  const all = [invited.Id, blocked.Id, archived.Id].sort();
  expect(await keysOf('users', talentId, archived.Id.toUpperCase())).toEqual([archived.Id]);
  expect(await keysOf('users', '--company', invited.TenantId)).toEqual(all.filter((id) => id !== archived.Id));
  expect(await keysOf('users', '--all')).toEqual(all);
  expect(await keysOf('users', '--all', '--after', all[0])).toEqual(all.slice(1));
});

test('a dry run and bad input publish nothing', async () => {
  const cli = (...args: string[]) => w.cli(['republish', 'users', ...args]);
  expect((await cli('--all', '--dry-run')).stdout).toMatch(/^Publish 3 users on pin.identity.users.v1/);
  const unknown = randomUUID();
  for (const args of [
    ['--all'],
    ['--yes'],
    ['--all', invited.Id, '--yes'],
    [invited.Id, unknown, '--yes'],
    ['--company', unknown, '--yes'],
  ])
    expect(await cli(...args)).toMatchObject({ code: 2, stderr: expect.stringMatching(/^pin-stream: .*\n$/) });
  expect((await w.run()).events).toEqual([]);
});
