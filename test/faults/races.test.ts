import { randomUUID } from 'node:crypto';
import { ACCESS, USERS } from '../../identity/topics.ts';
import { Relay } from '../../sinks/relay.ts';
import { newUser, projectUpserted, tenantUpserted, userBlocked, userDeleted, userUpserted } from '../support/events.ts';
import { begin, blocked, collide } from '../support/locks.ts';
import { until } from '../support/until.ts';
import { startEngines } from '../support/stepped-engine.ts';
import { ledger, opened, paid } from '../support/ledger.ts';

const rollbacks = (logs: string[]) =>
  logs.map((line) => JSON.parse(line)).filter(({ kind }) => kind === 'race' || kind === 'clash');

/** Two workers, and a company with one user, who holds assignments on two projects. */
async function company() {
  const [one, two] = await startEngines(2);
  const { db } = one;
  const [DeveloperId, project, otherProject] = [randomUUID(), randomUUID(), randomUUID()];
  const user = newUser(DeveloperId);
  await one.batch([tenantUpserted({ Id: DeveloperId })]);
  await one.batch([userUpserted(user)]);
  await db.rows(
    `INSERT INTO identity.role_assignments (id, user_id, role_id, company_id, scope_type, project_id, status, granted_at)
     SELECT project, user_id, role_id, company_id, 'Project', project, 'Active', 'epoch' FROM identity.role_assignments, unnest($1::uuid[]) AS project`,
    [[project, otherProject]],
  );
  await one.takeOutbox();
  const published = async (name: string) =>
    (await one.takeOutbox()).filter(({ topic }) => topic === name).map(({ body }) => body);
  const archived = projectUpserted({ Id: project, DeveloperId });
  return { one, two, db, user, project, otherProject, archived, published };
}

test('G7: of two workers that claim one phone, one gets it and the other reports a conflict', async () => {
  const { one, two, db, user } = await company();
  const [first, second] = [1, 2].map(() => userUpserted({ ...newUser(user.TenantId), PhoneNumber: '+79161234567' }));
  const bystander = userUpserted(newUser(user.TenantId));
  expect(
    await collide(
      db,
      'INSERT ON identity.users',
      () => one.batch([first]),
      () => two.batch([second, bystander]),
    ),
  ).toEqual([['created'], ['conflict:IDENTITY_SYNC_PHONE_CONFLICT', 'created']]);
  expect(rollbacks(two.logs)).toHaveLength(1);
  expect(await db.rows(`SELECT id FROM identity.users WHERE phone_number = '+79161234567'`)).toEqual([
    { id: first.key },
  ]);
});

describe('G7: a race for a slug makes no dead letter', () => {
  const namesake = () => tenantUpserted({ Id: randomUUID(), Name: 'Ромашка' });
  const slugs = async (db) => (await db.rows('SELECT slug FROM identity.companies')).map(({ slug }) => slug).sort();

  test('between workers', async () => {
    const workers = await startEngines(3);
    const [one, two] = workers;
    await collide(
      one.db,
      'INSERT ON identity.companies',
      () => one.batch([namesake()]),
      () => two.batch([namesake()]),
    );
    const outcomes = await Promise.all(
      workers.flatMap(({ batch }) => Array.from({ length: 6 }, () => batch([namesake()]))),
    );
    expect(outcomes.flat()).toEqual(Array(18).fill('created'));
    expect(await slugs(one.db)).toEqual(
      ['romashka', ...Array.from({ length: 19 }, (_, n) => `romashka-${n + 2}`)].sort(),
    );
  });

  test('with another program', async () => {
    const [{ batch, db }] = await startEngines(1);
    const admin = await begin(
      db,
      `INSERT INTO identity.companies (id, type, name, slug, status)
      VALUES (gen_random_uuid(), 'Developer', 'By hand', 'romashka', 'Active')`,
    );
    const creating = batch([namesake()]);
    await blocked(db, 1);
    await admin.commit();
    expect(await creating).toEqual(['created']);
    expect(await slugs(db)).toEqual(['romashka', 'romashka-2']);
  });
});

test.each(['the admin', 'the sync'])(
  "G7: an admin's block and a sync of one user both hold, with %s first",
  async (first) => {
    const { one, db, user, published } = await company();
    const sync = () =>
      one.batch([userUpserted({ ...user, FullName: { FirstName: 'Мария', LastName: 'Иванова' }, Version: 2 })]);
    const admin = () =>
      db.rows(`WITH blocked AS (
      UPDATE identity.users SET status = 'Blocked', block_reason = 'AdminDecision', blocked_at = '2030-01-01',
        password_hash = 'reset', version = version + 1 RETURNING id, version
    ) SELECT pin_stream.publish('${USERS}', id::text, 'pin.identity.user-blocked', 'User', json_build_object('Version', version)) FROM blocked`);
    const [leader, follower] = first === 'the admin' ? [admin, sync] : [sync, admin];
    await collide(db, 'UPDATE ON identity.users', leader, follower);

    expect(await db.rows('SELECT first_name, status, block_reason, password_hash FROM identity.users')).toEqual([
      { first_name: 'Мария', status: 'Blocked', block_reason: 'AdminDecision', password_hash: 'reset' },
    ]);
    expect((await published(USERS)).map(({ Version }) => Version)).toEqual([2, 3]);
  },
);

test('G7: a session that is opened as its user is blocked is revoked too', async () => {
  const { one, db, user } = await company();
  const signIn = await begin(
    db,
    `INSERT INTO identity.refresh_sessions (id, user_id, status)
    SELECT gen_random_uuid(), id, 'Active' FROM identity.users FOR SHARE`,
  );
  const blocking = one.batch([userBlocked({ Id: user.Id, Version: 2 })]);
  await blocked(db, 1);
  await Promise.all([signIn.commit(), blocking]);
  expect(await db.rows('SELECT status FROM identity.refresh_sessions')).toEqual([{ status: 'Revoked' }]);
});

describe('G7: a manual revoke that meets the chessboard cleanup', () => {
  async function revokeMeanwhile(which: 'project' | 'otherProject') {
    const world = await company();
    const admin = await begin(
      world.db,
      `UPDATE identity.role_assignments
      SET status = 'Revoked', revoke_reason = 'ByHand', version = version + 1 WHERE id = '${world[which]}'`,
    );
    const cleaning = world.one.batch([world.archived]);
    await blocked(world.db, 1);
    await admin.commit();
    const [outcome] = await cleaning;
    const revoked = await world.db.rows(
      `SELECT id, revoke_reason, version::integer FROM identity.role_assignments WHERE status = 'Revoked' ORDER BY revoke_reason`,
    );
    return { ...world, outcome, revoked, events: await world.published(ACCESS) };
  }

  test('is not overwritten', async () => {
    const { outcome, revoked, events, project } = await revokeMeanwhile('project');
    expect([outcome, revoked, events]).toEqual(['no-op', [{ id: project, revoke_reason: 'ByHand', version: 2 }], []]);
  });

  test('is not published as access that the user still holds', async () => {
    const { outcome, revoked, events } = await revokeMeanwhile('otherProject');
    expect(outcome).toBe('revoked');
    expect(revoked.map((row) => row.revoke_reason)).toEqual(['ByHand', 'ScopeResourceRemoved']);
    expect(events).toMatchObject([{ ActiveAssignments: [{ ScopeType: 'Organization' }] }]);
  });
});

test.each([
  [
    'the cleanup',
    'ScopeResourceRemoved',
    [
      [2, 2],
      [3, 0],
    ],
  ],
  ['the deletion', 'UserArchived', [[2, 0]]],
])("G10: both topologies change one user's access in version order, with %s first", async (first, reason, events) => {
  const { one, two, db, user, project, archived, published } = await company();
  const steps = [() => one.batch([archived]), () => two.batch([userDeleted({ Id: user.Id, Version: 2 })])];
  const [leader, follower] = first === 'the cleanup' ? steps : steps.toReversed();
  await collide(db, 'UPDATE ON identity.users', leader, follower);

  expect((await published(ACCESS)).map((body) => [body.Version, body.ActiveAssignments.length])).toEqual(events);
  expect(await db.count(`identity.role_assignments WHERE status = 'Revoked' AND version = 2`)).toBe(3);
  expect(await db.count(`identity.role_assignments WHERE id = '${project}' AND revoke_reason = '${reason}'`)).toBe(1);
});

test('G7: a batch that is the victim of a deadlock is read again, and loses no write', async () => {
  // A batch that remembered the rows would give up before the circle closes.
  const [opener, { batch, db, logs }] = await startEngines(2, { topologies: [ledger] });
  await opener.batch(['a', 'b', 'c'].map((Id) => opened({ Id })));
  await db.rows(`ALTER DATABASE ${db.name} SET deadlock_timeout = '1h'`);
  const credit = (id: string) => `UPDATE accounts SET balance = balance + 100 WHERE id = '${id}'`;
  const [delay, admin] = [await begin(db, credit('b')), await begin(db, credit('c'))];
  // The batch holds a and waits for b. The admin then waits for a, so the batch closes the circle when it gets to c.
  const paying = batch(['a', 'b', 'c'].map((Id) => paid({ Id })));
  await blocked(db, 1);
  const crediting = admin.run(credit('a')).then(admin.commit);
  await blocked(db, 2);
  await Promise.all([delay.commit(), crediting]);

  expect(await paying).toEqual(['updated', 'updated', 'updated']);
  expect(rollbacks(logs)).toMatchObject([{ events: 3 }]);
  expect(await db.count('accounts WHERE balance = 102')).toBe(3);
});

test.each([
  [4, 'created', [2, 2, 1, 1]],
  [99, 'dead-lettered:CONCURRENCY_CONFLICT', [2, 2, 1, 1, 1]],
])(
  'G7: only three clashes on its own condemn an event: one that would lose %i is %s',
  async (losses, outcome, sizes) => {
    const [{ batch, db, logs }] = await startEngines(1, { topologies: [ledger] });
    await db.rows(`CREATE SEQUENCE tries;
    CREATE FUNCTION lose() RETURNS trigger LANGUAGE plpgsql AS
      'BEGIN IF nextval(''tries'') <= ${losses} THEN RAISE unique_violation; END IF; RETURN NEW; END';
    CREATE TRIGGER lose BEFORE INSERT ON accounts FOR EACH ROW WHEN (NEW.id = 'unlucky') EXECUTE FUNCTION lose()`);
    expect(await batch([opened({ Id: 'unlucky' }), opened({ Id: 'other' })])).toEqual([outcome, 'created']);
    expect(rollbacks(logs).map(({ events }) => events)).toEqual(sizes);
  },
);

describe('G2: an event that two workers handle at once is a duplicate to the second', () => {
  test.each([
    ['where its rule would apply it again', 1, 5],
    ['where its rule would now refuse it', -1, 0],
  ])('%s', async (_, sign, balance) => {
    const [one, two] = await startEngines(2, { topologies: [ledger] });
    await one.batch([opened({ Id: 'a', Amount: 2 })]);
    await one.takeOutbox();
    const event = paid(sign > 0 ? { Id: 'a', Amount: 3 } : { Id: 'a', Amount: -2, Fault: 'refusal if empty' });
    expect(
      await collide(
        one.db,
        'UPDATE ON accounts',
        () => one.batch([event]),
        () => two.batch([event]),
      ),
    ).toEqual([['updated'], ['skipped-duplicate']]);
    expect((await one.takeOutbox()).map(({ body }) => body)).toEqual([{ id: 'a', balance }]);
  });
});

test('G10: an outgoing event that commits after a later one is not missed', async () => {
  const [{ db, engine }] = await startEngines(1);
  const publish = (key: string) => `SELECT pin_stream.publish('news', '${key}', 'Happened', 'Thing', '{}')`;
  const slow = await begin(db, publish('early'));
  await db.rows(publish('later'));

  const sent: unknown[] = [];
  const publisher = {
    async send(_topic, records) {
      if (sent.length === 0) await slow.commit();
      sent.push(...records.map(({ key }) => key));
    },
    close: async () => {},
  };
  const stopping = new AbortController();
  const persistence = { backoff: { min: 10, max: 10 }, logger: engine.logger, signal: stopping.signal };
  const relaying = new Relay(engine.database, publisher, 60_000, persistence).run();
  await until('an empty outbox', async () => (await db.count('pin_stream.outbox')) === 0 && sent.length > 1).finally(
    () => stopping.abort(),
  );
  await relaying;
  expect(sent).toEqual(['later', 'early']);
});

describe('G5: a new user waits for the default role, and is created once it is back', () => {
  const MISSING = 'waiting:IDENTITY_SYNC_DEFAULT_ROLE_MISSING';
  const RESTORE = `INSERT INTO identity.roles (id, code) VALUES (gen_random_uuid(), 'developer-manager')`;

  test('while existing users are still synced', async () => {
    const { one, db, user } = await company();
    await db.rows(`UPDATE identity.roles SET code = 'renamed'`);
    const newcomer = userUpserted(newUser(user.TenantId));
    expect(await one.batch([newcomer, userBlocked({ Id: user.Id, Version: 2 })])).toEqual([MISSING, 'status-changed']);

    await db.rows(`${RESTORE}; SELECT pin_stream.wake('default-role')`);
    await one.drain();
    expect(one.history(newcomer)).toEqual([MISSING, 'created']);
    expect(
      await db.count(
        `identity.role_assignments JOIN identity.roles ON roles.id = role_id WHERE code = 'developer-manager'`,
      ),
    ).toBe(1);
  });

  test('also if the role goes while the user is being created, and nobody announces its return', async () => {
    const [{ batch, db, drain, history }] = await startEngines(1);
    const Id = randomUUID();
    await batch([tenantUpserted({ Id })]);
    const admin = await begin(db, 'DELETE FROM identity.roles');
    const newcomer = userUpserted(newUser(Id));
    const creating = batch([newcomer]);
    await blocked(db, 1);
    await Promise.all([admin.commit(), creating]);

    await db.rows(`${RESTORE}; UPDATE pin_stream.waiting SET due_at = now(), try_at = now()`);
    await drain();
    expect(history(newcomer)).toEqual([MISSING, 'created']);
  });
});

test('G7: deadlocks that go on are an outage, and blame no event', async () => {
  const [{ batch, db }] = await startEngines(1, { topologies: [ledger] });
  await db.rows(`CREATE FUNCTION lose() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE deadlock_detected; END';
    CREATE TRIGGER lose BEFORE INSERT ON accounts FOR EACH ROW EXECUTE FUNCTION lose()`);
  const event = opened({ Id: 'a' });
  await expect(batch([event])).rejects.toMatchObject({ code: '40P01' });
  await db.rows('DROP TRIGGER lose ON accounts');
  expect([await batch([event]), await db.count('pin_stream.dead_letters')]).toEqual([['created'], 0]);
});
