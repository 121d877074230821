import { createRequire } from 'node:module';
import { Command, Option } from 'commander';
import { LOG_LEVELS } from '../core/logger.ts';

/** Loaded on demand: the Kafka client alone takes half a second. */
const COMMANDS: Record<string, () => Promise<Command>> = {
  run: async () => (await import('./commands/run.ts')).runCommand(),
  migrate: async () => (await import('./commands/migrate.ts')).migrateCommand(),
  describe: async () => (await import('./commands/describe.ts')).describeCommand(),
  replay: async () => (await import('./commands/replay.ts')).replayCommand(),
  produce: async () => (await import('./commands/produce.ts')).produceCommand(),
  dump: async () => (await import('./commands/dump.ts')).dumpCommand(),
  generate: async () => (await import('./commands/generate.ts')).generateCommand(),
  load: async () => (await import('./commands/load.ts')).loadCommand(),
  status: async () => (await import('./commands/status.ts')).statusCommand(),
  explain: async () => (await import('./commands/explain.ts')).explainCommand(),
  dlq: async () => (await import('./commands/dlq.ts')).dlqCommand(),
  conflict: async () => (await import('./commands/conflict.ts')).conflictCommand(),
  resync: async () => (await import('./commands/resync.ts')).resyncCommand(),
  user: async () => (await import('./commands/user.ts')).userCommand(),
};

/** With the command that `name` names, or with all of them if it names none. */
export async function createProgram(name = ''): Promise<Command> {
  const { version } = createRequire(import.meta.url)('@pin/stream/package.json') as { version: string };
  const program = new Command('pin-stream').description('A Kafka-to-Postgres stream worker').version(version);
  for (const [known, load] of Object.entries(COMMANDS)) {
    if (known === name || !Object.hasOwn(COMMANDS, name)) program.addCommand(await load());
  }
  applyConventions(program);
  return program;
}

function applyConventions(command: Command): void {
  command.exitOverride().configureOutput({
    outputError: (message, write) =>
      write(
        `pin-stream: ${message
          .replace(/^error: /, '')
          .trim()
          .replaceAll('\n', ' ')}\n`,
      ),
  });
  command.commands.forEach(applyConventions);
  if (command.commands.length > 0) return;
  command
    .addOption(new Option('--config <file>', 'the YAML config').env('PIN_STREAM_CONFIG'))
    .addOption(
      new Option('--log-level <level>', 'for the logs on standard error').choices(LOG_LEVELS).env('LOG_LEVEL'),
    );
}
