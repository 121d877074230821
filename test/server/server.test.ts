import { randomUUID } from 'node:crypto';
import { listen } from '../../server/server.ts';
import { httpSettings } from '../../server/settings.ts';
import { UsageError } from '../../core/errors.ts';
import { startProxy } from '../services/proxy.ts';
import { sharedUrl } from '../services/service.ts';
import { createDatabase } from '../support/database.ts';
import { startEngine } from '../support/engine.ts';
import { eventually } from '../support/until.ts';
import { idleServer } from './idle-server.ts';

const url = `/api/admin/v1/users/${randomUUID()}/block`;
const headers = { authorization: 'Bearer s3cret', 'content-type': 'application/json' };
const payload = '{"reason":"AdminDecision"}';
let db, postgres, redis, engine, app;

async function answer(request, server = app) {
  const response = await server.inject({ method: 'POST', url, headers, payload, ...request });
  return { status: response.statusCode, ...response.json() };
}

beforeAll(async () => {
  db = await createDatabase();
  [postgres, redis] = await Promise.all([startProxy(db.url), startProxy(sharedUrl('redis'))]);
  const config = { topologies: { 'gateway-users': { enabled: true } } };
  ({ engine } = await startEngine({ config, db: { ...db, url: postgres.url }, redisUrl: redis.url }));
  app = idleServer(engine, 's3cret');
});
afterAll(async () => {
  await Promise.all([app.close(), engine.close(), postgres.close(), redis.close()]);
  await db.drop();
});

describe('settings', () => {
  test('default to loopback with no admin API, also when the variables are empty', () => {
    const defaults = { host: '127.0.0.1', port: 9464, adminToken: undefined };
    expect(httpSettings({})).toEqual(defaults);
    expect(httpSettings({ HTTP_HOST: '', HTTP_PORT: '', ADMIN_TOKEN: ' ' })).toEqual(defaults);
  });

  test('drop the line break of a mounted secret', () => {
    expect(httpSettings({ ADMIN_TOKEN: 's3cret\r\n' }).adminToken).toBe('s3cret');
  });

  test.each([
    ['HTTP_PORT', 'http'],
    ['HTTP_PORT', '65536'],
    ['HTTP_PORT', '-1'],
    ['ADMIN_TOKEN', 'two words'],
    ['ADMIN_TOKEN', 'пароль'],
  ])('refuse %s=%s', (name, value) => {
    expect(() => httpSettings({ [name]: value })).toThrow(UsageError);
    expect(() => httpSettings({ [name]: value })).toThrow(name);
  });

  test('a port in use is a usage error', async () => {
    const settings = httpSettings({ HTTP_PORT: '0' });
    const port = await listen(app, settings);
    await expect(listen(idleServer(engine), { ...settings, port })).rejects.toEqual(
      new UsageError(`Port ${port} of 127.0.0.1 is in use: set HTTP_PORT to another`),
    );
  });
});

describe('the admin API', () => {
  test.each(['Bearer s3cret', 'bearer s3cret'])('lets %s through', async (authorization) => {
    expect(await answer({ headers: { ...headers, authorization } })).toMatchObject({ code: 'IDENTITY_USER_NOT_FOUND' });
  });

  test.each(['', 'Bearer ', 'Bearer s3cre', 'Bearer s3crets', 'Basic s3cret', 's3cret'])(
    'refuses %j before it reads the body',
    async (authorization) => {
      const request = { headers: { ...headers, authorization }, payload: '{'.repeat(20_000) };
      expect(await answer(request)).toMatchObject({ status: 401, code: 'UNAUTHORIZED' });
    },
  );

  test('is off without a token', async () => {
    const message = expect.stringContaining('ADMIN_TOKEN is not set');
    expect(await answer({ payload: '{' }, idleServer(engine))).toEqual({ status: 404, code: 'NOT_FOUND', message });
  });

  test.each([
    [400, 'INVALID_BODY', { payload: '{"comment": Ivanova}' }],
    [413, 'BODY_TOO_LARGE', { payload: JSON.stringify({ comment: 'Ivanova'.padEnd(16 * 1024) }) }],
    [415, 'UNSUPPORTED_MEDIA_TYPE', { headers: { ...headers, 'content-type': 'text/Ivanova' } }],
    [404, 'NOT_FOUND', { url: '/api/Ivanova' }],
    [400, 'BAD_REQUEST', { url: '/api/admin/v1/users/Ivanova%/block' }],
  ])('answers %i %s without quoting the request', async (status, code, request) => {
    expect(await answer(request)).toEqual({ status, code, message: expect.not.stringMatching(/ivanova/i) });
  });

  test.each([
    ['a byte order mark', { payload: `\uFEFF${payload}` }],
    ['an empty body', { url: url.replace('block', 'unblock'), payload: '' }],
  ])('takes %s', async (_, request) => {
    expect(await answer(request)).toMatchObject({ code: 'IDENTITY_USER_NOT_FOUND' });
  });

  test('keeps the text of an unexpected error to itself', async () => {
    const server = idleServer(engine).post('/fault', () => Promise.reject(new Error('Ivanova')));
    const message = expect.not.stringContaining('Ivanova');
    expect(await answer({ url: '/fault' }, server)).toEqual({ status: 500, code: 'INTERNAL_ERROR', message });
  });
});

describe('when a server fails', () => {
  const readiness = (server) => answer({ method: 'GET', url: '/readyz', payload: undefined }, server);

  test("a frozen Redis that is a topology's sink fails readiness", async () => {
    const server = idleServer(engine);
    Object.defineProperties(server.worker, { phase: { value: 'running' }, kafkaProblem: { value: () => undefined } });
    expect(await readiness(server)).toMatchObject({ status: 503 });
    await eventually(async () => {
      await server.worker.evictions.get('gateway-users')!.look();
      expect(await readiness(server)).toMatchObject({ status: 200, redis: 'ok' });
    });
    redis.freeze();
    expect(await readiness(server)).toMatchObject({ status: 503, redis: expect.not.stringMatching(/^ok$/) });
  });

  test('a read-only Postgres is named, by readiness and by the admin API', async () => {
    await db.rows(`ALTER DATABASE ${db.name} SET default_transaction_read_only = on`);
    await redis.close();
    postgres.cut();
    await eventually(async () => expect(await readiness(app)).toMatchObject({ postgres: 'the database is read-only' }));
    expect(await answer({})).toMatchObject({ status: 503, message: expect.stringContaining('read-only') });
  });

  test('with Postgres down, the admin API answers 503', async () => {
    await postgres.close();
    expect(await answer({})).toMatchObject({ status: 503, code: 'POSTGRES_UNAVAILABLE' });
  });
});
