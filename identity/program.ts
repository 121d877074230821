import { createCli } from '../index.ts';
import { conflictCommand } from './commands/conflict.ts';
import { userCommand } from './commands/user.ts';
import { builtInTopologies } from './topologies.ts';

export const program = createCli({
  name: 'pin-stream',
  topologies: builtInTopologies,
  commands: [conflictCommand, userCommand],
});
