import { nativeService } from './native.ts';
import { freePort } from './ports.ts';
import { type Runtime, testRuntime } from './runtime.ts';
import { scratchDirectory } from './scratch.ts';
import type { Service, ServiceName } from './service.ts';

/**
 * Starts a private, empty server on a free port. Call `remove` when done; it goes anyway when this process ends.
 * Ask for a native Postgres to use `pg_dump` on it, which must be as new as the server.
 */
export async function startService(name: ServiceName, runtime?: Runtime): Promise<Service> {
  const port = await freePort();
  const service =
    (runtime ?? (await testRuntime())) === 'container'
      ? await (await import('./container.ts')).containerService(name, port)
      : nativeService(name, scratchDirectory(name), { port, controllerPort: await freePort() });
  await service.start();
  return service;
}
