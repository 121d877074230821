/**
 * One operator's visit, in Chromium, through a proxy that adds a prefix, to a worker that runs as a process.
 * The tests go on from each other. With SCREENSHOTS set to a folder, they leave pictures there.
 */
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer, request as forward } from 'node:http';
import { join } from 'node:path';
import { chromium as browserType } from 'playwright-core';
import { freePort } from '../../services/ports.ts';
import { chromium } from '../../services/programs.ts';
import { startProxy } from '../../services/proxy.ts';
import { sharedUrl } from '../../services/service.ts';
import { startService } from '../../services/start.ts';
import { createDeployment } from '../../support/deployment.ts';
import { startEngine } from '../../support/engine.ts';
import { newUser, projectUpserted, tenantUpserted, userBlocked, userUpserted } from '../../support/events.ts';
import { eventually, until } from '../../support/until.ts';

const SCRIPT = '<script>document.title = "taken"</script><img src=x>';
const [company, missingCompany] = [randomUUID(), randomUUID()];
const person = { ...newUser(company), PhoneNumber: '+79251234567', Email: 'darya@mail.example', Status: 'Asleep' };
const waiters = Array.from({ length: 25 }, () => newUser(missingCompany));
const PREFIX = '/ops/stream';
const requests: string[] = [];
const faults: string[] = [];
let broker, deployment, postgres, redis, worker, front, browser, page, address;

const expectText = (selector, text) => eventually(async () => expect(await page.innerText(selector)).toMatch(text));
const press = (name) => page.getByRole('button', { name, exact: true }).click();
const statuses = async () =>
  (await deployment.db.rows('SELECT status FROM pin_stream.dead_letters ORDER BY code')).map(({ status }) => status);
const focused = () => page.evaluate('document.activeElement.innerText');
const expectNoProblem = () => expectText('#problems', /^$/);
const expectInView = (selector) =>
  eventually(async () => {
    const { y } = await page.locator(selector).boundingBox();
    expect(y >= 0 && y < page.viewportSize().height).toBe(true);
  });

async function screenshot(name) {
  if (process.env.SCREENSHOTS)
    await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`), fullPage: true });
}

/** Serves the worker under `PREFIX`, and nothing else. */
async function startFront(port) {
  const server = createServer((request, response) => {
    const { method, headers, url = '' } = request;
    if (!url.startsWith(`${PREFIX}/`)) return void response.writeHead(404).end();
    const onward = forward({ host: '127.0.0.1', port, method, headers, path: url.slice(PREFIX.length) }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode!, answer.headers)),
    );
    request.pipe(onward).on('error', () => response.writeHead(502).end('<h1>Bad Gateway</h1>'));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return server;
}

async function signIn(token) {
  await page.getByLabel('Admin token').fill(token);
  await press('Open the console');
}

async function openLetter(code) {
  await page.locator('#codes').getByRole('link', { name: code }).click();
  await expectText('#letters', code);
  await page.locator('#letters td a').first().click();
  await expectText('#letter', code);
}

beforeAll(async () => {
  const companyTypes = { Developer: 'Developer', Agency: 'Agency' };
  const config = { topologies: { 'talent-sync': { companyTypes }, 'chessboard-scopes': { paused: true } } };
  broker = await startService('kafka');
  deployment = await createDeployment({ config, partitions: 2, brokers: broker.url, prefix: 'shop' });
  [postgres, redis] = await Promise.all([startProxy(deployment.db.url), startProxy(sharedUrl('redis'))]);
  // This one failed under an earlier config, which knew no agencies.
  const earlier = await startEngine({ db: deployment.db });
  await earlier.send([tenantUpserted({ Id: randomUUID(), Type: 'Agency', Name: SCRIPT })]);
  await earlier.takeOutbox();
  await earlier.close();
  await deployment.produce([
    tenantUpserted({ Id: company }),
    userUpserted(person),
    ...waiters.map((user) => userUpserted(user)),
    { ...projectUpserted({ Id: randomUUID() }), partition: 1 },
  ]);
  worker = deployment.startWorker([], {
    env: { ADMIN_TOKEN: 's3cret', DATABASE_URL: postgres.url, REDIS_URL: redis.url },
  });
  browser = await browserType.launch({ executablePath: await chromium() });
  await eventually(async () => expect(await statuses()).toEqual(['open', 'open']));
  front = await startFront((await worker.waitForLog('http listening')).port);
  address = `http://127.0.0.1:${front.address().port}${PREFIX}/`;

  page = await browser.newPage();
  page.setDefaultTimeout(60_000);
  page.on('request', (request) => requests.push(request.url()));
  page.on('pageerror', (error) => faults.push(error.message));
  page.on('console', (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()));
  await page.goto(address);
}, 600_000);
afterAll(async () => {
  await Promise.all([browser?.close(), postgres?.close(), redis?.close()]);
  front?.close();
  await deployment.close({ keepTopics: true }).finally(() => broker.remove());
});

test.each(['wrong', 'пароль'])('the token %s is refused, shows nothing and is not kept', async (token) => {
  await signIn(token);
  await expectText('#refusal', 'That is not the admin token.');
  expect(await page.textContent('body')).not.toContain('talent');
  await eventually(async () => expect(await page.evaluate('sessionStorage.length')).toBe(0));
});

test('the right token, pasted with spaces, shows the topologies, the partitions and what waits', async () => {
  await signIn(' s3cret ');
  await expectText('#topologies', /decode\s+dedupe\s+\S+ duplicate\s+versionGuard\s+\S+ stale\s+apply/);
  await expectText(
    '#topologies',
    /chessboard-scopes\s+lag 1\s[^]*lag: whole group, \d+\ss ago[^]*#1\s+lag 1\s+paused: config/,
  );
  await expectText('#topologies', "Paused: This worker's config has paused: true.");
  await expectText('#waiting', `company:${missingCompany}`);
  expect(await page.context().storageState()).toEqual({ cookies: [], origins: [] });
});

test('events that pass show as a rate', async () => {
  await eventually(
    async () => {
      await deployment.produce([tenantUpserted({ Id: randomUUID() })]);
      expect(await page.locator('.source b').allInnerTexts()).toContainEqual(expect.stringMatching(/[1-9].*\/s read/));
    },
    { interval: 500 },
  );
});

test('waiting events are listed by page with their keys and types, and one user is found', async () => {
  await page.getByRole('link', { name: 'List all 25 events' }).click();
  await expectText('#waiting-page', 'UserUpsertedEvent, version 1');
  const keys = () => page.locator('#waiting-page td:first-child code').allInnerTexts();
  const first = await keys();
  await screenshot('waiting');
  await page.getByRole('link', { name: 'Next page' }).click();
  await eventually(async () =>
    expect([...first, ...(await keys())].sort()).toEqual(waiters.map(({ Id }) => Id).sort()),
  );

  await page.getByLabel('Key or dependency').fill(waiters[7].Id.toUpperCase());
  await press('Find');
  await eventually(async () => expect(await keys()).toEqual([waiters[7].Id]));
  await expectInView('#waiting-page td:first-child');
});

test('timers are shown while there are any, with how long they are overdue', async () => {
  expect(await page.locator('#timers-heading').isVisible()).toBe(false);
  await deployment.db
    .rows(`INSERT INTO pin_stream.timers (id, topology, pipeline, key, name, due_at, message_id, record_key, record_value, record_headers)
    VALUES (gen_random_uuid(), 'orders', 'shop.orders.v1', 'A-1', 'Expired', now() - interval '3 hours', gen_random_uuid(), '', '', '[]')`);
  await page.reload();
  await expectText('#timers', /shop.orders.v1\s+orders\s+1\s+3\sh/);
  await deployment.db.rows('DELETE FROM pin_stream.timers');
});

test('a topology is paused with a reason and resumed, from the keyboard, which keeps its place', async () => {
  page.once('dialog', (dialog) => dialog.accept(SCRIPT));
  await page.getByRole('button', { name: 'Pause talent-sync' }).press('Enter');
  await expectText(
    '#topologies',
    /Paused for \d+\ss: <script>[^]*paused: operator[^]*Resume talent-sync\s+Paused on every worker/,
  );
  expect(await deployment.db.rows('SELECT topology, reason FROM pin_stream.pauses')).toEqual([
    { topology: 'talent-sync', reason: SCRIPT },
  ]);
  await screenshot('paused');
  expect(await focused()).toBe('Resume talent-sync');
  await page.keyboard.press('Enter');
  await expectText('#topologies', /running[^]*Pause talent-sync\s+Resumed on every worker/);
  expect(await deployment.db.count(`pin_stream.audit WHERE operator LIKE 'console@%'`)).toBe(2);
});

test('a company named as a script is text, and its dead letter closes when it is replayed', async () => {
  await openLetter('IDENTITY_SYNC_UNKNOWN_COMPANY_TYPE');
  await expectText('#letter', JSON.stringify(SCRIPT));
  expect(await page.locator('main :is(script, img)').count()).toBe(0);

  await press('Replay');
  await expectText('#letter .actions', 'Replayed: 1 closed (created).');
  await expectText('#letter .status', 'resolved');
  expect(await focused()).toBe('Replayed: 1 closed (created).');
  await eventually(async () => expect(await page.innerText('#codes')).not.toContain('COMPANY_TYPE'));
  expect(await deployment.db.rows('SELECT FROM identity.companies WHERE name = $1', [SCRIPT])).toHaveLength(1);
});

test("a letter's address brings it into view after signing in and after a reload, also on a phone", async () => {
  await openLetter('IDENTITY_SYNC_UNKNOWN_STATUS');
  const [first, url] = [page, page.url()];
  page = await browser.newPage({ viewport: { width: 360, height: 640 } });
  try {
    await page.goto(url);
    await signIn('s3cret');
    await expectInView('#letter h3');
    await page.evaluate('scrollTo(0, 0)');
    await page.reload();
    await expectText('#topologies', /chessboard-scopes\s+lag 1/);
    await expectInView('#letter h3');
    await page.evaluate(`location.hash += '&waiting='`);
    await expectText('#waiting-page', 'UserUpsertedEvent');
    await screenshot('phone');
    const tooWide = `[...document.querySelectorAll('main *')].filter((each) => each.getBoundingClientRect().right > 360).length`;
    expect(await page.evaluate(tooWide)).toBe(0);
  } finally {
    await page.close();
    page = first;
  }
});

test('a replay while Postgres is down fails beside its button, and the error goes with the outage', async () => {
  await expectText('#worker', 'sends the outbox');
  postgres.moveTo(await freePort());
  await press('Replay');
  await expectText('#letter .actions', 'Postgres cannot serve this request now');
  await expectText('#problems', /Postgres cannot be used: .*(ECONN|terminated)/);
  await expectText('#worker', /up \d+\s\w+$/);
  await eventually(async () => expect(await page.locator('#codes.outdated').count()).toBe(1));
  await expectText('#codes-age', /\d+\ss ago/);
  expect(await page.locator('li.running').count()).toBe(0);
  await screenshot('no-postgres');

  postgres.moveTo(Number(new URL(deployment.db.url).port));
  await expectNoProblem();
  await expectText('#letter .actions', /^Replay\s+Discard$/);
});

test("a person's dead letter is masked, stays open if it fails again, and is discarded only when confirmed", async () => {
  await openLetter('IDENTITY_SYNC_UNKNOWN_STATUS');
  await expectText('#letter', '+7***4567');
  expect(await page.content()).not.toMatch(/9251234567|darya|Анна|Иванова/);

  page.once('dialog', (dialog) => dialog.dismiss());
  await press('Discard');
  await press('Replay');
  await expectText('#letter .actions', 'Replayed: 1 still open (IDENTITY_SYNC_UNKNOWN_STATUS).');
  expect(await focused()).toBe('Replay');

  page.once('dialog', (dialog) => dialog.accept());
  await press('Discard');
  await expectText('#letter .status', 'discarded');
  await expectText('#codes', 'No dead letter is open.');
  expect(await statuses()).toEqual(['resolved', 'discarded']);
});

test('a page of letters shows reasons and marks the open one, and its discard names codes and types', async () => {
  const types = ['Агентство', 'Агентство недвижимости'];
  await deployment.produce(types.map((Type) => ({ ...tenantUpserted({ Id: randomUUID(), Type }), partition: 0 })));
  await openLetter('IDENTITY_SYNC_UNKNOWN_COMPANY_TYPE');
  await expectText('#letter', '"Type": "Агентство"');
  await page.locator('#letters td a').last().click();
  await expectText('#letter', '"Type": "Агентство недвижимости"');
  await expectText(
    '#letters tr:last-child:has([aria-current])',
    /TenantUpsertedEvent[^]*Type is not among the configured/,
  );
  expect(await page.locator('[aria-current]').count()).toBe(1);
  await screenshot('letters');

  const broken = [userBlocked, userBlocked, userUpserted].map((build) => build({ Id: randomUUID(), Version: 'x' }));
  await deployment.produce(broken);
  await openLetter('MALFORMED_EVENT');
  let question;
  page.once('dialog', (dialog) => ((question = dialog.message()), dialog.accept()));
  await press('Discard the 3 listed');
  await expectText('#letters', /None is open[^]*Discarded 3\./);
  expect(question.split('\n').slice(2).sort()).toEqual([
    '1 × UserUpsertedEvent, MALFORMED_EVENT',
    '2 × UserBlockedEvent, MALFORMED_EVENT',
  ]);
});

test('with Redis down it says so, and that work goes on', async () => {
  redis.moveTo(await freePort());
  await expectText('#problems', /Redis cannot be used: .*Work goes on without it/);
  redis.moveTo(Number(new URL(sharedUrl('redis')).port));
  await expectNoProblem();
});

test('with Kafka down no lag is given and nothing runs; the wait to rejoin is named, and then work goes on', async () => {
  // kafkajs leaves a timer running for a connection that broke.
  await Promise.all([deployment.kafka.admin.disconnect(), deployment.kafka.producer.disconnect()]);
  await broker.kill();
  await expectText('#problems', 'Kafka cannot');
  const text = await page.innerText('#topologies');
  expect(text).toMatch(/talent-sync\s+lag unknown/);
  expect(text).not.toMatch(/lag \d|running/);
  await expectText('#topologies', /Waits to rejoin for \d+\ss/);
  await expectText('#worker', /up \d+\s\w+$/);
  await screenshot('no-kafka');

  await broker.start();
  const Id = randomUUID();
  await eventually(() => deployment.kafka.producer.connect());
  await deployment.produce([tenantUpserted({ Id, Name: Id })]);
  await until('the company', () => deployment.db.count(`identity.companies WHERE name = '${Id}'`));
  await expectText('#topologies', /talent-sync\s+lag 0[^]*#0\s+lag 0\s+running/);
  await eventually(async () => expect(await page.innerText('main')).not.toMatch(/Waits to rejoin|Kafka cannot/));
}, 300_000);

test("with Postgres down a reload still shows the worker's own figures", async () => {
  postgres.moveTo(await freePort());
  await page.reload();
  await expectText('#codes', 'Unknown for now');
  await expectText('#topologies', 'paused: config');
});

test('with the worker silent it says how old the figures are, and no text opens the console again', async () => {
  worker.signal('SIGSTOP');
  await expectText('#problems', 'The worker does not answer. These figures are out of date.');
  await expectText('#worker', /last heard \d+\ss ago$/);
  expect(await page.innerText('#topologies')).not.toMatch(/lag \d|running|\d\/s/);

  await page.evaluate(`sessionStorage.setItem('token', 'rotated')`);
  worker.signal('SIGCONT');
  await expectText('#refusal', 'That is not the admin token.');
  await worker.kill();
  await signIn('anything');
  await expectText('#refusal', 'The worker does not answer. The token could not be checked.');
  expect(await page.innerText('body')).not.toContain('talent');
  expect(await page.evaluate('sessionStorage.length')).toBe(0);
});

test('the page asked nobody but the worker, put the token in no address, and broke no rule of its policy', () => {
  expect(requests.filter((url) => !url.startsWith(address) || url.includes('s3cret'))).toEqual([]);
  expect(faults).toEqual([]);
});
