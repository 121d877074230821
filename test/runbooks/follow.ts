/** Follows a runbook from top to bottom as its reader would, on a deployment of its own. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { checkout, run } from '../services/host.ts';
import { callCli } from '../support/cli-in-process.ts';
import type { RunningCli } from '../support/cli.ts';
import type { Deployment } from '../support/deployment.ts';

export interface Scene {
  /** The shell variables that the reader is to fill in. */
  variables?: Record<string, string>;
  /** What happens just before the first command that contains the key. */
  before?: Record<string, () => Promise<unknown>>;
  /** A worker runs from the start. Otherwise only `pin-stream run` starts one. */
  working?: boolean;
  /** `printed(text)` is the output of the last command that contains `text`. */
  check(printed: (text: string) => string): unknown;
}

const BLOCK = /```(\w+)\n(.*?)```/gs;

/** Every command must succeed. One that asks is answered with `--yes`, and a YAML block goes into the config. */
export async function expectToWork(page: string, deployment: Deployment, scene: Scene): Promise<void> {
  const { folder, configFile } = deployment;
  const env = { ...deployment.env, ...scene.variables, PIN_STREAM_CONFIG: configFile };
  const shell = (script) =>
    run('bash', ['-euo', 'pipefail', '-c', script], {
      cwd: folder,
      env: { ...process.env, ...env },
    });
  const hooks = new Map(Object.entries(scene.before ?? {}));
  const outputs: [command: string, output: string][] = [];
  let worker: RunningCli | undefined;

  async function start(args: string[] = []) {
    worker = deployment.startWorker(args);
    await worker.waitForLog('Joined the group');
    await deployment.settled();
    return '';
  }

  function onThisDeployment(word: string) {
    if (word === 'pin-stream.yaml') return configFile;
    if (/^[\w-]+\.(jsonl?|html)$/.test(word)) return join(folder, word);
    return /^(talent|pin)\..*\.v1$/.test(word) ? deployment.topic(word) : word;
  }

  async function carryOut(line: string): Promise<string> {
    if (line.startsWith('curl -s localhost:9464/')) {
      const { port } = await worker!.waitForLog('http listening');
      return shell(line.replace('localhost:9464', `127.0.0.1:${port}`));
    }
    if (!/^(\w+=\S+ )*pin-stream /.test(line)) throw new Error(`This test cannot run: ${line}`);
    const words = await shell(`pin-stream() { printf '%s\\0' "$DATABASE_URL" "$@"; }\n${line}`);
    const [DATABASE_URL, ...args] = words.split('\0').slice(0, -1).map(onThisDeployment);
    if (args[0] === 'run') return start(args.slice(1));
    let result = await callCli(args, { ...env, DATABASE_URL });
    if (result.stderr.includes('pass --yes')) result = await callCli([...args, '--yes'], { ...env, DATABASE_URL });
    if (result.code !== 0) throw new Error(`${line}\nexited with ${result.code}:\n${result.stdout}${result.stderr}`);
    return result.stdout;
  }

  if (scene.working) await start();
  for (const [, language, code] of readFileSync(join(checkout, 'docs/runbooks', page), 'utf8').matchAll(BLOCK)) {
    if (language === 'yaml') deployment.reconfigure(parse(code));
    else {
      for (const line of code.trim().split(/\s*\n\s*/)) {
        for (const [text, hook] of hooks) if (line.includes(text) && hooks.delete(text)) await hook();
        outputs.push([line, await carryOut(line)]);
      }
    }
  }
  expect([...hooks.keys()]).toEqual([]);
  await scene.check((text) => outputs.findLast(([command]) => command.includes(text))![1]);
}
