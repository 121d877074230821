import { chownSync, copyFileSync, chmodSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { administer } from '../support/database.ts';
import type { createCertificates } from './certificates.ts';
import { run, unprivileged } from './host.ts';
import { preparePostgres, processService } from './native.ts';
import { freePort } from './ports.ts';
import { postgresProgram } from './programs.ts';
import { scratchDirectory } from './scratch.ts';

/** Within the three million ids before wraparound in which Postgres gives out no more. It begins a page of `pg_xact`. */
const LATE_TRANSACTION_ID = 2 ** 31 - 2 ** 21;

/** A private, native Postgres whose files a test can change. Each change restarts it. */
export async function startOwnPostgres({ version }: { version?: number } = {}) {
  const directory = scratchDirectory('postgres');
  const data = join(directory, 'data');
  const port = await freePort();
  const service = processService('postgres', directory, port, () => preparePostgres(directory, port, version));
  await service.start();
  const sql = (statement: string) => administer(service.url, statement);

  async function whileStopped(change: () => unknown): Promise<void> {
    await service.stop();
    await change();
    await service.start();
  }

  function handOver(file: string): void {
    chmodSync(file, 0o600);
    if (unprivileged.uid) chownSync(file, unprivileged.uid, unprivileged.gid);
  }

  return {
    ...service,

    /** Serves TLS. The user `postgres` may still do without it; any other needs it, and a client certificate. */
    async serveTls(files: Awaited<ReturnType<typeof createCertificates>>): Promise<void> {
      const copies = { 'server.crt': files.serverCertFile, 'server.key': files.serverKeyFile, 'ca.crt': files.caFile };
      for (const [name, source] of Object.entries(copies)) {
        copyFileSync(source, join(data, name));
        handOver(join(data, name));
      }
      await sql('ALTER SYSTEM SET ssl = on');
      await sql("ALTER SYSTEM SET ssl_ca_file = 'ca.crt'");
      const rules = 'host all postgres 127.0.0.1/32 trust\nhostssl all all 127.0.0.1/32 cert\n';
      await whileStopped(() => writeFileSync(join(data, 'pg_hba.conf'), rules));
    },

    /** From any user but `postgres`. */
    askForPasswords(): Promise<void> {
      const rules = 'host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n';
      return whileStopped(() => writeFileSync(join(data, 'pg_hba.conf'), rules));
    },

    /** The kernel answers each write to an empty table with ENOSPC, with no need to mount. Resolves to the cure. */
    async fillDiskUnder(databaseUrl: string, table: string): Promise<() => void> {
      const [{ path }] = await administer(databaseUrl, `SELECT pg_relation_filepath('${table}') AS path`);
      const file = join(data, path);
      await whileStopped(() => {
        rmSync(file);
        symlinkSync('/dev/full', file);
      });
      return () => {
        rmSync(file);
        writeFileSync(file, '');
        handOver(file);
      };
    },

    /** As in production, a forgotten replication slot keeps vacuum from helping. Resolves to the cure. */
    async useUpTransactionIds(): Promise<() => Promise<unknown>> {
      await sql('ALTER SYSTEM SET wal_level = logical');
      await sql('ALTER SYSTEM SET autovacuum_naptime = 1');
      await whileStopped(() => {});
      await sql("SELECT pg_create_logical_replication_slot('forgotten', 'pgoutput')");
      const reset = await postgresProgram('pg_resetwal', version);
      await whileStopped(() => run(reset, ['-x', `${LATE_TRANSACTION_ID}`, data], { cwd: directory, ...unprivileged }));
      return () => sql("SELECT pg_drop_replication_slot('forgotten')");
    },
  };
}
