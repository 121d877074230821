import { join } from 'node:path';
import { administer } from '../support/database.ts';
import { run } from './host.ts';
import { postgresProgram } from './programs.ts';
import { scratchDirectory } from './scratch.ts';

export type Backup = Awaited<ReturnType<typeof takeBackup>>;

/** A `pg_dump` of the database. It can be restored any number of times, in either way, while workers run. */
export async function takeBackup(databaseUrl: string) {
  const file = join(scratchDirectory('backup'), 'backup.dump');
  await run(await postgresProgram('pg_dump'), ['-Fc', '--compress=0', '--no-sync', '-f', file, databaseUrl]);
  const restoreInto = async (url: string, ...flags: string[]) =>
    run(await postgresProgram('pg_restore'), [...flags, '--single-transaction', '-d', url, file]);

  return {
    /** Restores into a new database, which then takes the old one's name. Every connection is cut. */
    async replaceDatabase(): Promise<void> {
      const name = new URL(databaseUrl).pathname.slice(1);
      const server = new URL('postgres', databaseUrl).href;
      await administer(server, `CREATE DATABASE ${name}_restored TEMPLATE template0`);
      await restoreInto(new URL(`${name}_restored`, databaseUrl).href);
      await administer(server, `DROP DATABASE ${name} WITH (FORCE)`);
      await administer(server, `ALTER DATABASE ${name}_restored RENAME TO ${name}`);
    },

    /** `pg_restore --clean`: the database keeps its oid, and its clients their connections. */
    async replaceTables(...flags: string[]): Promise<void> {
      for (;;) {
        try {
          await restoreInto(databaseUrl, '--clean', '--if-exists', ...flags);
          return;
        } catch (error) {
          if (!String(error).includes('deadlock detected')) throw error;
        }
      }
    },
  };
}
