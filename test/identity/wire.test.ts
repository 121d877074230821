import { randomUUID } from 'node:crypto';
import { EVENT_TIME, newUser, RECORD_TIME, tenantBlocked, tenantUpserted, userUpserted } from '../support/events.ts';
import { openWorld, type World } from './world.ts';

let w: World;
beforeAll(async () => void (w = await openWorld()));
afterAll(() => w.close());

const rewritten = (change) => (fields) => {
  const event = tenantUpserted(fields);
  return { ...event, value: change(event.value) };
};

test.each(
  Object.entries({
    camelCase: rewritten((json) => json.replace(/"[A-Z]\w*":/g, (name) => `"${name[1].toLowerCase()}${name.slice(2)}`)),
    'a byte order mark and indentation': rewritten((json) => `\uFEFF${JSON.stringify(JSON.parse(json), null, 2)}`),
    'Schema Registry framing': rewritten((json) => Buffer.concat([Buffer.from([0, 0, 0, 1, 0xff]), Buffer.from(json)])),
    escapes: rewritten((json) => json.replace('Дом', '\\u0414\\u043E\\u043c')),
    'other letter case': (fields) =>
      tenantUpserted({ ...fields, Id: fields.Id.toUpperCase(), Status: 'active', Type: 'DEVELOPER' }),
    'a Guid without dashes': (fields) => tenantUpserted({ ...fields, Id: fields.Id.replaceAll('-', '') }),
    'a Guid in braces': (fields) => tenantUpserted({ ...fields, Id: `{${fields.Id.toUpperCase()}}` }),
    'an all-zero Guid without dashes': (fields) => tenantUpserted({ ...fields, LogoFileId: '0'.repeat(32) }),
    'a version as text, and unknown fields': (fields) => tenantUpserted({ ...fields, Version: '1', Extra: [{}] }),
    'an all-zero Guid': (fields) => tenantUpserted({ ...fields, LogoFileId: '00000000-0000-0000-0000-000000000000' }),
    'a logo id that is no Guid': (fields) => tenantUpserted({ ...fields, LogoFileId: 'abc' }),
    'an empty Guid': (fields) => tenantUpserted({ ...fields, LogoFileId: '' }),
    'contract version 2': (fields) => tenantUpserted(fields, { ContractVersion: '2' }),
    'a qualified type': (fields) =>
      tenantUpserted(fields, { EventType: 'Talent.Contracts.TenantUpsertedEvent, Talent.Contracts' }),
  }),
)('a record with %s reads as the clean one', async (_, form) => {
  const Id = randomUUID();
  expect(await w.run(form({ Id, Name: 'Дом', Requisites: { Inn: '7' } }))).toMatchObject({
    outcomes: ['created'],
    events: [{ key: Id }],
  });
  expect(await w.row('companies', Id)).toMatchObject({
    name: 'Дом',
    type: 'Developer',
    status: 'Active',
    inn: '7',
    logo_file_id: null,
    replica_version: '1',
  });
});

test('versions are exact up to 2^63 - 1, and a Guid need not follow RFC 4122', async () => {
  const Id = '11111111-1111-1111-1111-111111111111';
  const at = (version) => rewritten((json) => json.replace('"Version":1', `"Version":${version}`))({ Id });
  expect((await w.run(...[2n ** 53n, 2n ** 53n + 1n, 2n ** 63n, 2n ** 63n - 1n].map(at))).outcomes).toEqual([
    'created',
    'updated',
    'dead-lettered:MALFORMED_EVENT',
    'updated',
  ]);
  expect(await w.row('companies', Id)).toMatchObject({ replica_version: '9223372036854775807' });
});

test.each([
  ['2026-03-01T12:00:00.1239999+03:00', EVENT_TIME],
  ['0001-01-01T00:00:00+03:00', RECORD_TIME],
])('CreatedAt %s is stored and published as %s', async (CreatedAt, time) => {
  const Id = randomUUID();
  expect((await w.run(tenantUpserted({ Id }, { CreatedAt }))).events).toMatchObject([{ headers: { CreatedAt: time } }]);
  expect(await w.row('companies', Id)).toMatchObject({ last_synced_at: new Date(time) });
});

test('phones and e-mails are taken as people type them', async () => {
  const tenantId = await w.company();
  const valid = ['ivan@ромашка.рф', 'r&d@example.ru', 'a+b@example.com'];
  const invalid = ['', 'ivan@', 'a@b', 'a..b@example.ru', 'a@example.ru, b@example.ru'];
  const { users } = await w.run(
    ...[...valid, ...invalid].map((Email, n) =>
      userUpserted({ ...newUser(tenantId), PhoneNumber: `8 (916) 123-45-6${n}`, Email: ` ${Email} ` }),
    ),
  );
  expect(users.map(({ body }) => body.Email)).toEqual([...valid, ...invalid.map(() => null)]);
  expect(users[7].body.PhoneNumber).toBe('+79161234567');
});

test('bad records are dead-lettered one by one, and leave the sync state alone', async () => {
  const Id = await w.company();
  const block = (fields = {}, headers = {}) => tenantBlocked({ Id, Version: 2, ...fields }, headers);
  const malformed = [
    ...['{"Id":', '[]', 'null', ''].map((value) => ({ ...block(), value })),
    ...[undefined, -1, 1.5, 'two'].map((Version) => block({ Version })),
    ...['seven', '00000000-0000-0000-0000-000000000000'].map((Id) => block({ Id })),
    block({}, { MessageId: undefined }),
    block({}, { EventType: undefined }),
    tenantUpserted({ Id, Name: 7, Version: 2 }),
  ];
  const { outcomes, letters } = await w.run(
    ...malformed,
    block({}, { EventType: 'TenantRenamedEvent' }),
    { ...block(), value: null },
    tenantUpserted({ Id: randomUUID() }),
  );
  expect(outcomes).toEqual([
    ...malformed.map(() => 'dead-lettered:MALFORMED_EVENT'),
    'dead-lettered:UNKNOWN_EVENT_TYPE',
    'skipped-tombstone',
    'created',
  ]);
  expect(letters).toHaveLength(malformed.length + 1);
  expect(await w.syncState(Id)).toMatchObject({ status: 'Synced' });
});

test('a dead letter is the original, byte for byte, with our headers in place of older ones', async () => {
  const bytes = Buffer.from([0xff, 0, 0xfe]);
  const event = {
    ...tenantBlocked({ Id: randomUUID() }, { Binary: bytes, 'X-DLQ-Reason': 'older' }),
    value: bytes,
    partition: 4,
  };
  const [letter] = (await w.run(event)).letters;
  expect(letter).toMatchObject({ topic: 'pin.identity.talent-sync-dlq.v1', key: event.key, raw: { value: bytes } });
  expect(letter.raw.headers).toContainEqual(['Binary', bytes]);
  expect(letter.headers).toEqual({
    ...event.headers,
    Binary: bytes.toString(),
    'X-DLQ-Reason': undefined,
    'x-dlq-reason': 'The value is not JSON in UTF-8.',
    'x-dlq-error-code': 'MALFORMED_EVENT',
    'x-source-topic': event.topic,
    'x-original-partition': '4',
    'x-original-offset': String(w.results.at(-1)!.record.offset),
  });
});

test('logs, reasons and the sync state hold no personal data, even where Postgres quotes it', async () => {
  const tenantId = await w.company();
  await w.db.rows(
    `ALTER TABLE identity.users ADD CONSTRAINT picky CHECK (CASE WHEN middle_name = 'Refusovna' THEN last_name::integer > 0 END)`,
  );
  const FullName = { FirstName: 'Pelageya', LastName: 'Sekretova' };
  const person = (fields) =>
    userUpserted({ ...newUser(tenantId), FullName, Email: 'pelageya@hidden.example', ...fields });
  const first = person({ PhoneNumber: '+79035557788' });
  const { outcomes, letters } = await w.run(
    first,
    person({ PhoneNumber: '+79035557788' }),
    person({ PhoneNumber: '+7903555778' }),
    person({ FullName: 'Pelageya Sekretova' }),
    person({ FullName: { ...FullName, MiddleName: 'Refusovna' } }),
    { ...person({}), value: 'Pelageya Sekretova' },
  );
  expect(outcomes.map((outcome) => outcome!.split(':').at(-1))).toEqual([
    'created',
    'IDENTITY_SYNC_PHONE_CONFLICT',
    'IDENTITY_SYNC_INVALID_PHONE',
    'MALFORMED_EVENT',
    'DATA_REFUSED',
    'MALFORMED_EVENT',
  ]);
  const told = [
    w.logs,
    letters.map(({ headers }) => headers),
    await w.db.rows('SELECT last_error FROM identity.talent_sync_state'),
  ];
  expect(JSON.stringify(told)).not.toMatch(/pelageya|sekretova|903555778/i);
  expect(
    w.logs.map((line) => JSON.parse(line)).filter(({ EventId }) => EventId === first.headers.MessageId),
  ).toMatchObject([
    { level: 'debug', msg: 'consumed' },
    { level: 'info', outcome: 'created', ExternalId: first.key, Version: 1 },
  ]);
});
