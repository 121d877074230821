import { InvalidArgumentError } from 'commander';
import type { Answer } from '../../core/text.ts';
import { MAX_REASON_LENGTH, pauseTopology } from '../../state/pauses.ts';
import { enabledTopology } from '../../topology/config/config.ts';
import { generalCommand } from '../command.ts';
import type { Invocation } from '../invocation.ts';
import { withAuditRow } from '../plan.ts';
import { pauseLine } from '../tables.ts';

export default () =>
  generalCommand('pause', 'stop a topology on every worker, until `resume`', pause)
    .argument('<topology>', 'as `describe` names it')
    .option('--reason <text>', 'why, for `status`, the metrics and the console', reasonArgument);

function reasonArgument(text: string): string {
  if (text.length <= MAX_REASON_LENGTH) return text;
  throw new InvalidArgumentError(`Give at most ${MAX_REASON_LENGTH} characters.`);
}

function pause(invocation: Invocation, name: string, { reason }: { reason?: string }): Promise<Answer> {
  enabledTopology(invocation.config, name);
  const { program, engine } = invocation;
  return withAuditRow(invocation, async () => {
    const paused = await (await engine()).database.transaction((sql) => pauseTopology(sql, name, reason));
    return {
      json: paused,
      text: [pauseLine(paused), `Every worker stops it within 2 s, until \`${program.name} resume ${name}\`.`],
    };
  });
}
