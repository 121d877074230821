import { chmodSync } from 'node:fs';
import { join } from 'node:path';
import { administer } from '../support/database.ts';
import { until } from '../support/until.ts';
import { makeUnprivilegedDirectory, run, unprivileged } from './host.ts';
import { nativeService } from './native.ts';
import { freePort } from './ports.ts';
import { postgresProgram } from './programs.ts';
import { startProxy } from './proxy.ts';
import { scratchDirectory } from './scratch.ts';
import type { Service } from './service.ts';
import { startService } from './start.ts';

/** A copy of a native Postgres that follows it by streaming replication. */
export async function startStandby(primary: Service): Promise<Service> {
  const directory = scratchDirectory('standby');
  const data = join(directory, 'data');
  makeUnprivilegedDirectory(data);
  chmodSync(data, 0o700);
  const args = ['-D', data, '-d', primary.url, '--write-recovery-conf', '--checkpoint=fast', '--no-sync'];
  await run(await postgresProgram('pg_basebackup'), args, { cwd: directory, ...unprivileged });
  const standby = nativeService('postgres', directory, { port: await freePort(), controllerPort: 0 });
  await standby.start();
  return standby;
}

export async function caughtUp(standby: Service, primary: Service): Promise<void> {
  const [{ lsn }] = await administer(primary.url, 'SELECT pg_current_wal_flush_lsn() AS lsn');
  const replayed = `SELECT WHERE pg_last_wal_replay_lsn() >= '${lsn}'`;
  await until('the standby to catch up', async () => (await administer(standby.url, replayed)).length);
}

export async function promote(standby: Service): Promise<void> {
  await administer(standby.url, 'SELECT pg_promote()');
}

/** A private Postgres and its standby behind one address. It can fail over any number of times. */
export async function startPostgresWithStandby() {
  let primary = await startService('postgres', 'native');
  let standby: Service | undefined = await startStandby(primary);
  const proxy = await startProxy(primary.url);

  return {
    /** Leads to the primary of the moment, through a proxy in this process. */
    url: proxy.url,
    proxy,
    primary: () => primary,

    /** The standby gets all that is committed by now, and nothing that is committed after this has resolved. */
    async fallBehind(): Promise<void> {
      const { url } = (standby ??= await startStandby(primary));
      await caughtUp(standby, primary);
      await administer(url, "ALTER SYSTEM SET primary_conninfo = ''");
      await administer(url, 'SELECT pg_reload_conf()');
      const cutOff =
        "SELECT WHERE current_setting('primary_conninfo') = '' AND NOT EXISTS (TABLE pg_stat_wal_receiver)";
      await until('the standby to stop streaming', async () => (await administer(url, cutOff)).length);
    },

    /** The primary crashes for good, and the standby takes its place and its address. */
    async failOver(): Promise<void> {
      const heir = standby ?? (await startStandby(primary));
      await primary.remove();
      await promote(heir);
      proxy.moveTo(heir.port);
      [primary, standby] = [heir, undefined];
    },

    async remove(): Promise<void> {
      await Promise.all([proxy.close(), primary.remove(), standby?.remove()]);
    },
  };
}
