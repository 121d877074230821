import { randomUUID } from 'node:crypto';
import { callCli } from '../../support/cli-in-process.ts';
import { newUser, userBlocked, userUpserted } from '../../support/events.ts';
import { json, startRepairDesk, type RepairDesk } from '../../support/repair-desk.ts';

let desk: RepairDesk;
beforeEach(async () => (desk = await startRepairDesk()));
afterEach(() => desk.close());

const CONFLICT = 'conflict:IDENTITY_SYNC_PHONE_CONFLICT';
const call = (...args: string[]) =>
  json(callCli([...args, '--json'], { DATABASE_URL: desk.db.url, REDIS_URL: undefined }));
const resolve = (id) => call('conflict', 'resolve', id);
const retire = (account) => call('user', 'retire', account, '--yes');
const link = (holder, talentId) =>
  call('user', 'link', holder, '--talent-id', talentId, '--company', desk.tenantId, '--yes');

async function addInvestor(phone = newUser('').PhoneNumber) {
  const id = randomUUID();
  await desk.db.rows(
    `INSERT INTO identity.users (id, type, first_name, last_name, phone_number, status)
     VALUES ($1, 'Investor', 'Anna', 'Ivanova', $2, 'Active')`,
    [id, phone],
  );
  return { id, phone };
}

test('after a link, the snapshot and the block behind it reach the holder', async () => {
  const holder = await addInvestor();
  const user = { ...newUser(desk.tenantId), PhoneNumber: holder.phone };
  await desk.send([userBlocked({ Id: user.Id, Version: 2 }), userUpserted(user)]);
  await desk.takeOutbox();

  await link(holder.id, user.Id);
  expect(await resolve(user.Id.toUpperCase())).toMatchObject({
    letters: [
      { version: 1, outcome: 'updated', status: 'resolved' },
      { version: 2, outcome: 'status-changed', status: 'resolved' },
    ],
    syncStatus: 'Synced',
    needsSnapshot: false,
  });
  const role = { RoleCode: 'developer-manager', ScopeType: 'Organization', ScopeIds: [desk.tenantId] };
  expect(await desk.takePublished()).toMatchObject([
    { type: 'user-access-changed', UserId: holder.id, ActiveAssignments: [role], Version: 1 },
    { type: 'user-upserted', UserId: holder.id, CompanyId: desk.tenantId, Version: 1 },
    { type: 'user-blocked', UserId: holder.id, Version: 2 },
  ]);
});

test('of two accounts, one is retired before the other is linked', async () => {
  const holder = await addInvestor();
  const user = newUser(desk.tenantId);
  const moved = userUpserted({ ...user, PhoneNumber: holder.phone, Version: 2 });
  expect(await desk.send([userUpserted(user), moved])).toEqual(['created', CONFLICT]);
  await desk.db.rows(`INSERT INTO identity.refresh_sessions VALUES (gen_random_uuid(), $1, 'Active')`, [user.Id]);
  await desk.takeOutbox();

  await expect(link(holder.id, user.Id)).rejects.toThrow(`the user ${user.Id} has this Talent id`);
  await retire(user.Id);
  expect(await retire(user.Id)).toMatchObject({ done: false });
  expect(await desk.takePublished()).toMatchObject([
    { type: 'user-access-changed', UserId: user.Id, ActiveAssignments: [], Version: 2 },
    { type: 'user-upserted', UserId: user.Id, Status: 'Archived', Version: 2 },
  ]);
  expect(
    await desk.db.rows(
      'SELECT status FROM identity.refresh_sessions UNION SELECT status FROM identity.role_assignments',
    ),
  ).toEqual([{ status: 'Revoked' }]);

  await link(holder.id, user.Id);
  expect(await link(holder.id, user.Id)).toMatchObject({ done: false });
  await expect(link(holder.id, randomUUID())).rejects.toThrow('has the Talent id');
  await expect(link(user.Id, randomUUID())).rejects.toThrow('Nothing was changed');
  const { stdout } = await desk.cli(['conflict', 'resolve', user.Id]);
  expect(stdout).toMatch(/2 +updated +resolved/);
  expect(stdout).toContain(`Every letter is closed. The user ${holder.id} is Active. The sync state is Synced.`);
});

test('after a link to the wrong account the state stays Conflict, though the block applies', async () => {
  const [holder, wrong] = [await addInvestor(), await addInvestor()];
  const user = { ...newUser(desk.tenantId), PhoneNumber: holder.phone };
  await desk.send([userUpserted(user), userBlocked({ Id: user.Id, Version: 2 })]);
  await link(wrong.id, user.Id);

  expect(await resolve(user.Id)).toMatchObject({
    letters: [{ outcome: 'conflict', status: 'open' }, { outcome: 'status-changed' }],
    syncStatus: 'Conflict',
    verdict: expect.stringContaining(`The conflict stands: the user ${holder.id} holds the phone.`),
  });
});

test('a letter that has gone stale closes as superseded, and a fresh snapshot is asked for', async () => {
  const holder = await addInvestor();
  const user = newUser(desk.tenantId);
  const moved = userUpserted({ ...user, PhoneNumber: holder.phone, Version: 2 });
  await desk.send([userUpserted(user), moved, userBlocked({ Id: user.Id, Version: 3 })]);
  await retire(holder.id);

  expect(await resolve(user.Id)).toMatchObject({
    letters: [{ outcome: 'skipped-stale', status: 'superseded' }],
    verdict: expect.stringContaining('Talent must send a fresh snapshot'),
  });
});

test('an id that the sync has never seen is refused', async () => {
  const result = await desk.cli(['conflict', 'resolve', randomUUID()]);
  expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining('no sync state and no dead letters') });
});
