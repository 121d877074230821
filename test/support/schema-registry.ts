import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';

export const formatsFixture = (name: string) => new URL(`../fixtures/formats/${name}`, import.meta.url).pathname;

export type TestRegistry = Awaited<ReturnType<typeof startRegistry>>;

/** The reading half of Confluent's documented REST API, on loopback, with the recorded schemas and a login. */
export async function startRegistry() {
  const versions = JSON.parse(readFileSync(formatsFixture('registry-schemas.json'), 'utf8'));
  const server = createServer(({ url = '', headers }, response) => {
    const answer = (status, body) => response.writeHead(status).end(JSON.stringify(body));
    registry.requests.push(url);
    if (registry.failure === 'reset') return response.destroy();
    if (registry.failure) return answer(registry.failure, { error_code: registry.failure * 100 + 1 });
    if (headers.authorization !== `Basic ${btoa('reader:p@ss/w')}`) return answer(401, { error_code: 401 });

    const paths = ({ id, subject, version }) => [
      `/schemas/ids/${id}`,
      `/subjects/${encodeURIComponent(subject)}/versions/${version}`,
    ];
    const found = versions.find((each) => paths(each).includes(url));
    const missing = url.startsWith('/schemas/ids/') ? 40403 : url.startsWith('/subjects/') ? 40401 : 404;
    if (!found) return answer(404, { error_code: missing });
    const { schema, schemaType, references } = found;
    return answer(200, { schema, ...(schemaType !== 'AVRO' && { schemaType }), ...(references[0] && { references }) });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');

  const registry = {
    url: `http://reader:p%40ss%2Fw@127.0.0.1:${(server.address() as { port: number }).port}`,
    requests: [] as string[],
    /** While set, the status of every answer, or `reset` to drop the connection. */
    failure: undefined as number | 'reset' | undefined,
    /** Returns the schema's id. `references` are subjects, each also its own name. */
    add(schemaType: string, schema: object | string, { subject = '', references = [] as string[] } = {}): number {
      return versions.push({
        id: versions.length + 1,
        subject,
        version: 1,
        schemaType,
        schema: typeof schema === 'string' ? schema : JSON.stringify(schema),
        references: references.map((name) => ({ name, subject: name, version: 1 })),
      });
    },
    async close() {
      server.closeAllConnections();
      await once(server.close(), 'close');
    },
  };
  return registry;
}

/** `bytes` in Confluent's framing. */
export function framed(id: number, ...bytes: (Uint8Array | number[] | string)[]): Buffer {
  const frame = Buffer.alloc(5);
  frame.writeInt32BE(id, 1);
  return Buffer.concat([frame, ...bytes.map((part) => Buffer.from(part as string))]);
}
