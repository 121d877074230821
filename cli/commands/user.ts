import { Command } from 'commander';
import { UsageError } from '../../core/errors.ts';
import { blockUser, unblockUser } from '../../identity/blocking/block-user.ts';
import { LOCAL_REASONS, Refusal } from '../../identity/blocking/request.ts';
import { openDatabase, readConfig, type CommonFlags } from '../context.ts';
import { printJson, printLines } from '../output.ts';

interface Flags extends CommonFlags {
  readonly reason?: string;
  readonly actor?: string;
  readonly comment?: string;
  readonly json?: boolean;
}

export function userCommand(): Command {
  const block = new Command('block')
    .description('block a user and revoke their sessions; a running worker publishes the event')
    .requiredOption('--reason <reason>', `one of ${LOCAL_REASONS.join(', ')}`);
  const unblock = new Command('unblock').description('lift a block; a running worker publishes the event');
  return new Command('user')
    .description('block and unblock users in DATABASE_URL')
    .addCommand(changingStatus(block, blockUser))
    .addCommand(changingStatus(unblock, unblockUser));
}

function changingStatus(command: Command, change: typeof blockUser): Command {
  return command
    .argument('<id>', "the user's PIN id")
    .option('--actor <id>', 'the PIN id of the user who decided it')
    .option('--comment <text>', 'for the audit row; never published')
    .option('--json', 'print the result as JSON')
    .action(async (id: string, flags: Flags) => {
      const { reason, actor: actorId, comment } = flags;
      const config = await readConfig(flags);
      const database = openDatabase(config);
      try {
        const result = await change({ database, config }, id, { ...(reason && { reason }), actorId, comment });
        const { userId, status, changed } = result;
        if (flags.json) printJson(result);
        else printLines(changed ? `User ${userId} is now ${status}.` : `User ${userId} is ${status}; nothing changed.`);
      } catch (error) {
        throw error instanceof Refusal && error.code === 'BAD_REQUEST' ? new UsageError(error.message) : error;
      } finally {
        await database.close();
      }
    });
}
