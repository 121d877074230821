import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { run } from './host.ts';
import { openssl } from './programs.ts';
import { scratchDirectory } from './scratch.ts';

/** Makes a private CA, and certificates from it for a server on loopback and a client. Returns paths of PEM files. */
export async function createCertificates() {
  const directory = scratchDirectory('certificates');
  const path = (name: string) => join(directory, name);
  const program = await openssl();
  const ssl = (command: string) => run(program, command.split(' '), { cwd: directory });
  const newKey = (name: string) => `-newkey rsa:2048 -nodes -keyout ${name}.key -subj /CN=pin-stream-test-${name}`;

  await ssl(`req -x509 ${newKey('ca')} -days 2 -out ca.crt`);
  writeFileSync(path('names.ext'), 'subjectAltName=IP:127.0.0.1,DNS:localhost\n');
  for (const name of ['server', 'client']) {
    await ssl(`req ${newKey(name)} -out ${name}.csr`);
    await ssl(`x509 -req -in ${name}.csr -CA ca.crt -CAkey ca.key -CAcreateserial -extfile names.ext -out ${name}.crt`);
  }
  writeFileSync(
    path('server.pem'),
    Buffer.concat(['server.key', 'server.crt'].map((name) => readFileSync(path(name)))),
  );

  return {
    caFile: path('ca.crt'),
    serverCertFile: path('server.crt'),
    serverKeyFile: path('server.key'),
    serverKeystore: path('server.pem'),
    clientCertFile: path('client.crt'),
    clientKeyFile: path('client.key'),
  };
}
