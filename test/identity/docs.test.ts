import { readFileSync } from 'node:fs';
import { parse } from 'yaml';
import { UserBlockedKafkaEvent } from '../../identity/model/published-events.ts';
import { TALENT_USERS } from '../../identity/topics.ts';
import { builtInTopologies } from '../../identity/topologies.ts';
import { resolveConfig } from '../../topology/config/config.ts';
import { userDeleted } from '../support/events.ts';
import { kind, openWorld } from './world.ts';

const examples = (page: string, language: string) =>
  [...readFileSync(`docs/${page}`, 'utf8').matchAll(new RegExp(`\`\`\`${language}\n([^\`]+)`, 'g'))].map(
    ([, code]) => code,
  );

test('the defaults that the rules show are the defaults', () => {
  expect(resolveConfig(parse(examples('identity/rules.md', 'yaml')[0]), builtInTopologies).settings).toEqual(
    resolveConfig({}, builtInTopologies).settings,
  );
});

test.each(examples('wire.md', 'yaml'))('config example %# of the wire formats is valid', (yaml) => {
  expect(() => resolveConfig(parse(yaml.replace('TOPIC', TALENT_USERS)), builtInTopologies)).not.toThrow();
});

test("another writer's event, published as the rules show, takes its place among the worker's", async () => {
  const w = await openWorld();
  try {
    const { Id } = await w.user();
    await w.db.rows(examples('identity/rules.md', 'sql')[0].replaceAll(`:'user_id'`, `'${Id}'`));
    const { users } = await w.run(userDeleted({ Id, Version: 2 }));
    expect(users.map((event) => [event.key, kind(event), event.body.Version])).toEqual([
      [Id, 'user-blocked', 2],
      [Id, 'user-upserted', 3],
    ]);
    expect(UserBlockedKafkaEvent.parse(users[0].body)).toEqual(users[0].body);
  } finally {
    await w.close();
  }
});
