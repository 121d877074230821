import { createRequire } from 'node:module';
import { Command, Option } from 'commander';
import { LOG_LEVELS } from '../core/logger.ts';
import { conflictCommand } from './commands/conflict.ts';
import { describeCommand } from './commands/describe.ts';
import { dlqCommand } from './commands/dlq.ts';
import { dumpCommand } from './commands/dump.ts';
import { explainCommand } from './commands/explain.ts';
import { generateCommand } from './commands/generate.ts';
import { loadCommand } from './commands/load.ts';
import { migrateCommand } from './commands/migrate.ts';
import { produceCommand } from './commands/produce.ts';
import { replayCommand } from './commands/replay.ts';
import { resyncCommand } from './commands/resync.ts';
import { runCommand } from './commands/run.ts';
import { statusCommand } from './commands/status.ts';
import { userCommand } from './commands/user.ts';

const COMMANDS = [
  runCommand,
  migrateCommand,
  describeCommand,
  replayCommand,
  produceCommand,
  dumpCommand,
  generateCommand,
  loadCommand,
  statusCommand,
  explainCommand,
  dlqCommand,
  conflictCommand,
  resyncCommand,
  userCommand,
];

export function createProgram(): Command {
  const { version } = createRequire(import.meta.url)('@pin/stream/package.json') as { version: string };
  const program = new Command('pin-stream').description('A Kafka-to-Postgres stream worker').version(version);
  for (const create of COMMANDS) program.addCommand(create());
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
    .option('--config <file>', 'the YAML config')
    .addOption(
      new Option('--log-level <level>', 'for the logs on standard error').choices(LOG_LEVELS).env('LOG_LEVEL'),
    );
}
