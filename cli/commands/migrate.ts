import { Command, Option } from 'commander';
import { migrate, migrationScript, pendingMigrations } from '../../state/migrate.ts';
import { openDatabase, readConfig, type CommonFlags } from '../context.ts';
import { printJson, printLines } from '../output.ts';

interface Flags extends CommonFlags {
  readonly sql?: boolean;
  readonly json?: boolean;
}

export function migrateCommand(): Command {
  return new Command('migrate')
    .description('bring the schema in DATABASE_URL up to date')
    .addOption(new Option('--sql', 'only print what would run').conflicts('json'))
    .option('--json', 'print the result as JSON')
    .action(migrateSchema);
}

async function migrateSchema(flags: Flags): Promise<void> {
  const config = await readConfig(flags);
  const database = openDatabase(config);
  try {
    if (flags.sql) {
      process.stdout.write(`${migrationScript(await pendingMigrations(database, config.migrations))}\n`);
      return;
    }
    const applied = (await migrate(database, config.migrations)).map(({ name, version }) => ({ name, version }));
    if (flags.json) printJson({ applied });
    else printLines(...applied.map(({ name, version }) => `Applied ${name} ${version}.`), 'The schema is up to date.');
  } finally {
    await database.close();
  }
}
