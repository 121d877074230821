// Ends the servers under a scratch directory whose owner has gone, and removes it.
import { readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { Daemon } from './daemon.ts';

const parent = process.argv[2]!;
await Promise.all(readdirSync(parent).map((name) => new Daemon(join(parent, name)).remove()));
rmSync(parent, { recursive: true, force: true });
