import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { afterTest } from './after-test.ts';

/** An unsigned token, which Kafka's built-in validator takes after checking its subject and expiry. */
export function tokenFor(seconds: number): string {
  const claims = { sub: 'worker', exp: Date.now() / 1000 + seconds };
  return `${[{ alg: 'none' }, claims].map((part) => Buffer.from(JSON.stringify(part)).toString('base64url')).join('.')}.`;
}

/** An OAuth token endpoint on loopback, until the test ends. It grants tokens that live for `seconds`. */
export async function startTokenServer(seconds: number) {
  async function grant(request, response) {
    const answer = (status, body) => response.writeHead(status).end(JSON.stringify(body));
    const form = await text(request);
    if (endpoint.isDown) return answer(503, {});
    const login = atob(request.headers.authorization.replace('Basic ', '')).split(':').map(decodeURIComponent);
    if (login[0] !== 'pin' || login[1] !== endpoint.secret)
      return answer(401, { error: 'invalid_client', error_description: `${login[1]} is wrong` });
    if (form !== 'grant_type=client_credentials&scope=kafka') return answer(400, { error: 'invalid_scope' });
    endpoint.granted.push(tokenFor(seconds));
    return answer(200, { access_token: endpoint.granted.at(-1), token_type: 'Bearer', expires_in: seconds });
  }
  const server = createServer((request, response) => void grant(request, response));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => (server.closeAllConnections(), once(server.close(), 'close')));
  const endpoint = {
    secret: 'cli:ent/sécret',
    isDown: false,
    granted: [] as string[],
    /** All but the client's secret. */
    env: {
      KAFKA_SASL_MECHANISM: 'OAUTHBEARER',
      KAFKA_OAUTH_TOKEN_URL: `http://127.0.0.1:${(server.address() as { port: number }).port}/token`,
      KAFKA_OAUTH_CLIENT_ID: 'pin',
      KAFKA_OAUTH_SCOPE: 'kafka',
    },
  };
  return endpoint;
}
