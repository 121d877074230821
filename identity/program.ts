import { createCli } from '../index.ts';
import { conflictCommand } from './commands/conflict.ts';
import { republishCommand } from './commands/republish.ts';
import { roleCommand } from './commands/role.ts';
import { undoCommand } from './commands/undo.ts';
import { userCommand } from './commands/user.ts';
import { builtInTopologies } from './topologies.ts';

export const program = createCli({
  name: 'pin-stream',
  topologies: builtInTopologies,
  commands: [conflictCommand, republishCommand, roleCommand, undoCommand, userCommand],
});
