import { databaseWith, ODD_SETTINGS } from '../state/batches.ts';
import { userBlocked } from '../support/events.ts';
import { openWorld } from './world.ts';

test('G15: on a database with odd settings, a block leaves the time at which the e-mail was confirmed', async () => {
  const db = await databaseWith(ODD_SETTINGS);
  const w = await openWorld({ db });
  try {
    const { Id } = await w.user();
    await w.update('users', Id, `email_confirmed_at = '2026-03-01 09:00:00.123456Z'`);
    const { outcomes, users } = await w.run(userBlocked({ Id, Version: 2 }));
    expect([outcomes, users[0]!.body.UserId]).toEqual([['status-changed'], Id]);
    expect(await db.count(`identity.users WHERE email_confirmed_at = '2026-03-01 09:00:00.123456Z'`)).toBe(1);
  } finally {
    await w.close().finally(() => db.drop());
  }
});
