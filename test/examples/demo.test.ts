import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { checkout } from '../services/host.ts';
import { runCli } from '../support/cli.ts';

test('the demo tells its whole story from any folder, with no server', async () => {
  const env = { DATABASE_URL: undefined, KAFKA_BROKERS: undefined, REDIS_URL: undefined };
  const { code, stdout, stderr } = await runCli([], {
    script: join(checkout, 'examples/demo/demo.ts'),
    cwd: tmpdir(),
    env,
  });
  expect([code, stderr]).toEqual([0, '']);
  const lines = stdout.split('\n').map((line) => line.trim().replace(/ {2,}/g, ' | '));
  expect(lines.slice(3, 15)).toEqual([
    'TenantUpserted v1 | Северный квартал | created | company-upserted',
    'UserUpserted v1 | Анна Соколова | created | user-access-changed, user-upserted',
    'UserUpserted v1 | Борис Лебедев | created | user-access-changed, user-upserted',
    'UserUpserted v1 | Вера Орлова | waiting | IDENTITY_SYNC_COMPANY_NOT_FOUND',
    'TenantUpserted v1 | Волга Девелопмент | created | company-upserted',
    'UserUpserted v1 | Вера Орлова | created after waiting | user-access-changed, user-upserted',
    'UserBlocked v3 | Борис Лебедев | status-changed | user-blocked',
    'UserBlocked v3 | Борис Лебедев | skipped-duplicate',
    'UserUpserted v2 | Борис Лебедев | skipped-stale',
    'UserUpserted v1 | Глеб Морозов | dead-lettered | IDENTITY_SYNC_INVALID_PHONE',
    'TenantBlocked v2 | Волга Девелопмент | status-changed | company-suspended',
    'UserDeleted v2 | Анна Соколова | status-changed | user-access-changed, user-upserted',
  ]);
  expect(lines).toEqual(
    expect.arrayContaining([
      'Волга Девелопмент | volga-development | Suspended',
      'Борис Лебедев | +79250001002 | Blocked | severnyy-kvartal',
      'IDENTITY_SYNC_INVALID_PHONE | PhoneNumber is not a valid number.',
      expect.stringContaining('"Reason":"TalentBlocked"'),
    ]),
  );
});
