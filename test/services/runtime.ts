import { checkout, run } from './host.ts';

export type Runtime = 'native' | 'container';

/** `SERVER_RUNTIME` decides where it is set; otherwise containers are used if the probe succeeds in time. */
async function choose(program: string, args: string[]): Promise<Runtime> {
  const chosen = process.env.SERVER_RUNTIME;
  if (chosen === 'native' || chosen === 'container') return chosen;
  if (chosen) throw new Error(`SERVER_RUNTIME must be native or container, not ${chosen}`);
  return run(program, args, { cwd: checkout, timeout: 15_000, killSignal: 'SIGKILL' }).then(
    () => 'container',
    () => 'native',
  );
}

let forTests: Promise<Runtime> | undefined;

/** Asks in a child process, because testcontainers waits for ever on a runtime that is silent. */
export function testRuntime(): Promise<Runtime> {
  const probe = "require('testcontainers').getContainerRuntimeClient().then(() => process.exit(0))";
  return (forTests ??= choose(process.execPath, ['-e', probe]));
}

export function devRuntime(): Promise<Runtime> {
  return choose('docker', ['compose', 'ls']);
}
