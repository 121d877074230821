/** One operator's visit, in Chromium, to a worker that runs as a process. The tests go on from each other. */
import { randomUUID } from 'node:crypto';
import { chromium as browserType } from 'playwright-core';
import { chromium } from '../../services/programs.ts';
import { startProxy } from '../../services/proxy.ts';
import { createDeployment } from '../../support/deployment.ts';
import { startEngine } from '../../support/engine.ts';
import { newUser, projectUpserted, tenantUpserted, userUpserted } from '../../support/events.ts';
import { eventually } from '../../support/until.ts';

const SCRIPT = '<script>document.title = "taken"</script><img src=x>';
const [company, missingCompany] = [randomUUID(), randomUUID()];
const person = { ...newUser(company), PhoneNumber: '+79251234567', Email: 'darya@mail.example', Status: 'Asleep' };
const requests: string[] = [];
const faults: string[] = [];
let deployment, postgres, worker, browser, page, address;

const expectText = (selector, text) => eventually(async () => expect(await page.innerText(selector)).toMatch(text));
const press = (name) => page.getByRole('button', { name, exact: true }).click();
const statuses = async () =>
  (await deployment.db.rows('SELECT status FROM pin_stream.dead_letters ORDER BY code')).map(({ status }) => status);

async function signIn(token) {
  await page.getByLabel('Admin token').fill(token);
  await press('Open the console');
}

async function openLetter(code) {
  await page.locator('#codes').getByRole('link', { name: code }).click();
  await expectText('#letters', code);
  await page.locator('#letters td a').click();
  await expectText('#letter', code);
}

beforeAll(async () => {
  const companyTypes = { Developer: 'Developer', Agency: 'Agency' };
  const config = { topologies: { 'talent-sync': { companyTypes }, 'chessboard-scopes': { paused: true } } };
  deployment = await createDeployment({ config, partitions: 2 });
  postgres = await startProxy(deployment.db.url);
  // This one failed under an earlier config, which knew no agencies.
  const earlier = await startEngine({ db: deployment.db });
  await earlier.send([tenantUpserted({ Id: randomUUID(), Type: 'Agency', Name: SCRIPT })]);
  await earlier.close();
  await deployment.produce([
    tenantUpserted({ Id: company }),
    userUpserted(person),
    userUpserted(newUser(missingCompany)),
    { ...projectUpserted({ Id: randomUUID() }), partition: 1 },
  ]);
  worker = deployment.startWorker([], { env: { ADMIN_TOKEN: 's3cret', DATABASE_URL: postgres.url } });
  browser = await browserType.launch({ executablePath: await chromium() });
  await eventually(async () => expect(await statuses()).toEqual(['open', 'open']));
  address = `http://127.0.0.1:${(await worker.waitForLog('http listening')).port}`;

  page = await browser.newPage();
  page.setDefaultTimeout(60_000);
  page.on('request', (request) => requests.push(request.url()));
  page.on('pageerror', (error) => faults.push(error.message));
  page.on('console', (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()));
  await page.goto(address);
}, 600_000);
afterAll(async () => {
  await Promise.all([browser?.close(), postgres?.close()]);
  await deployment.close();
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
  await expectText('#topologies', /lag: whole group[^]*#1\s+lag 1\s+paused: config/);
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

test('a company named as a script is text, and its dead letter closes when it is replayed', async () => {
  await openLetter('IDENTITY_SYNC_UNKNOWN_COMPANY_TYPE');
  await expectText('#letter', JSON.stringify(SCRIPT));
  expect(await page.locator('main :is(script, img)').count()).toBe(0);

  await press('Replay');
  await expectText('#result', 'Replayed: 1 closed (created).');
  await expectText('#letter .status', 'resolved');
  await eventually(async () => expect(await page.innerText('#codes')).not.toContain('COMPANY_TYPE'));
  expect(await deployment.db.rows('SELECT FROM identity.companies WHERE name = $1', [SCRIPT])).toHaveLength(1);
});

test("a person's dead letter is masked, stays open if it fails again, and is discarded only when confirmed", async () => {
  await openLetter('IDENTITY_SYNC_UNKNOWN_STATUS');
  await expectText('#letter', '+7***4567');
  expect(await page.content()).not.toMatch(/9251234567|darya|Анна|Иванова/);

  page.once('dialog', (dialog) => dialog.dismiss());
  await press('Discard');
  await press('Replay');
  await expectText('#result', 'Replayed: 1 still open (IDENTITY_SYNC_UNKNOWN_STATUS).');

  page.once('dialog', (dialog) => dialog.accept());
  await press('Discard');
  await expectText('#letter .status', 'discarded');
  await expectText('#codes', 'No dead letter is open.');
  expect(await statuses()).toEqual(['resolved', 'discarded']);
});

test("with Postgres down it says so, and a reload still shows the worker's own figures", async () => {
  await postgres.close();
  await page.reload();
  await expectText('#problems', /Postgres cannot be read: .*(ECONN|terminated)/);
  await expectText('#codes', 'Unknown');
  await expectText('#topologies', 'paused: config');
});

test('with the worker gone it says that the figures are old', async () => {
  await worker.kill();
  await expectText('#problems', 'The worker does not answer. These figures are out of date.');
});

test('the page asked nobody but the worker, put the token in no address, and broke no rule of its policy', () => {
  expect(requests.filter((url) => !url.startsWith(address) || url.includes('s3cret'))).toEqual([]);
  expect(faults).toEqual([]);
});
