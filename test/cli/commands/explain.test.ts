import { randomUUID } from 'node:crypto';
import { TALENT_USERS } from '../../../identity/topics.ts';
import { discardLetters } from '../../../topology/resubmit.ts';
import { createDeployment, type Deployment } from '../../support/deployment.ts';
import { startEngine, type TestEngine } from '../../support/engine.ts';
import { newUser, tenantUpserted, userBlocked, userUpserted } from '../../support/events.ts';
import { json } from '../../support/repair-desk.ts';

let deployment: Deployment;
let engine: TestEngine;
const tenantId = randomUUID();

beforeAll(async () => {
  deployment = await createDeployment({ partitions: 3 });
  engine = await startEngine({ db: deployment.db });
  await engine.send([tenantUpserted({ Id: tenantId })]);
});
afterAll(() => engine.close().then(() => deployment.close()));

const explain = (id, env = {}) => json(deployment.cli(['explain', id, '--json'], { env }));

async function syncedUser() {
  const user = newUser(tenantId);
  await engine.send([userUpserted(user)]);
  await engine.takeOutbox();
  return user;
}

test('for a company that is up to date, nothing is held up', async () => {
  await engine.takeOutbox();
  const { stdout } = await deployment.cli(['explain', tenantId]);
  expect(stdout).toMatch(/Verdict: The company is Active. Nothing is held up.*\n$/);
});

test('a block that waits is traced to the missing company', async () => {
  const user = newUser(randomUUID());
  await engine.send([userBlocked({ Id: user.Id, Version: 1 }), userUpserted({ ...user, Version: 2 })]);
  const { verdict, waiting } = await explain(user.Id);
  expect(waiting).toMatchObject([{ version: 1 }, { version: 2 }]);
  expect(verdict).toMatch(new RegExp(`^PIN has no user .* waits for company:.*explain ${user.TenantId}`));
});

test('a phone conflict names the holder, and shows no personal data', async () => {
  const holder = await syncedUser();
  const user = { ...newUser(tenantId), PhoneNumber: holder.PhoneNumber };
  await engine.send([userUpserted(user)]);
  const { stdout } = await deployment.cli(['explain', user.Id]);
  expect(stdout).toMatch(new RegExp(`Verdict: .*The user ${holder.Id} holds the phone.*conflict resolve ${user.Id}`));
  expect(stdout).not.toMatch(new RegExp(`Анна|${holder.PhoneNumber.slice(2)}`));
});

test('by the PIN id of a merged account, it finds what is stored under either id', async () => {
  const [{ Id: pinId }, Id] = [await syncedUser(), randomUUID()];
  await deployment.db.rows('UPDATE identity.users SET external_talent_user_id = $2 WHERE id = $1', [pinId, Id]);
  const invalid = (Version) => userUpserted({ Id, Version });
  await engine.send([userBlocked({ Id, Version: 2 }), invalid(3)]);
  await discardLetters(engine.engine, { keys: [Id] });
  await engine.send([invalid(4)]);

  const { subject, holdUps, outbox, verdict } = await explain(pinId, { KAFKA_BROKERS: undefined });
  expect(subject).toMatchObject({ id: pinId, talentId: Id, status: 'Blocked', replicaVersion: 2 });
  expect(outbox).toMatchObject([{ topic: 'pin.identity.users.v1', count: 1 }]);
  expect(holdUps.map(({ cause }) => cause)).toEqual(['dead-letter', 'outbox', 'discarded', 'unknown']);
  expect(verdict).toContain('The user is Blocked. An event is dead-lettered as IDENTITY_SYNC_INVALID_PAYLOAD');
});

test('an unread block shows as the lag of its partition', async () => {
  const { Id } = await syncedUser();
  await deployment.produce([userBlocked({ Id, Version: 2 })]);
  const [partition] = Object.keys(await deployment.kafka.endOffsets(deployment.topic(TALENT_USERS)));
  const { verdict } = await explain(Id);
  expect(verdict).toMatch(new RegExp(`is Invited.*1 record behind on its partition, ${partition} of .*has no worker`));
});

test('what is not a Guid is refused', async () => {
  expect(await deployment.cli(['explain', 'anna'])).toMatchObject({ code: 2, stderr: expect.stringContaining('Guid') });
});
