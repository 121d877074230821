import { readFileSync } from 'node:fs';
import { parse } from 'yaml';
import { builtInTopologies } from '../../identity/topologies.ts';
import { TALENT_USERS } from '../../identity/topics.ts';
import { resolveConfig } from '../../topology/config/config.ts';
import { createDatabase } from '../support/database.ts';
import { startEngine } from '../support/engine.ts';
import { newUser, projectUpserted, tenantUpserted, userDeleted, userUpserted } from '../support/events.ts';

function block(page, language) {
  const text = readFileSync(new URL(`../../docs/${page}`, import.meta.url), 'utf8');
  return text.split(`\`\`\`${language}\n`)[1].split('```')[0];
}

test('the documented file holds the defaults', () => {
  const file = block('configuration.md', 'yaml').replace('TOPOLOGY', 'talent-sync').replace('TOPIC', TALENT_USERS);
  const defaults = resolveConfig(
    { topics: { [TALENT_USERS]: {} }, topologies: { 'talent-sync': { enabled: true } } },
    builtInTopologies,
  );
  expect(resolveConfig(parse(file), builtInTopologies).settings).toEqual(defaults.settings);
});

test('the documented grants are enough for a worker', async () => {
  const db = await createDatabase();
  const grants = block('configuration.md', 'sql') + block('identity/operating.md', 'sql');
  const role = `${db.name}_worker`;
  try {
    await (await startEngine({ db })).close();
    await db.rows(`CREATE ROLE ${role} LOGIN PASSWORD 'secret'; ${grants.replaceAll('TO worker', `TO ${role}`)}`);
    const url = Object.assign(new URL(db.url), { username: role, password: 'secret' }).href;
    const worker = await startEngine({ db: { ...db, url } });
    const user = newUser(crypto.randomUUID());
    const outcomes = await worker.send([
      userUpserted(user),
      userDeleted({ Id: user.Id, Version: 2 }),
      userDeleted({ Id: user.Id }),
      tenantUpserted({ Id: user.TenantId }),
      projectUpserted({ Id: crypto.randomUUID(), DeveloperId: user.TenantId }),
    ]);
    expect(outcomes).toEqual(['created', 'status-changed', 'dead-lettered:MALFORMED_EVENT', 'created', 'no-op']);
    expect(await worker.takeOutbox()).toHaveLength(6);
    await worker.close();
  } finally {
    await db.rows(`DROP OWNED BY ${role}; DROP ROLE ${role}`).finally(() => db.drop());
  }
});
