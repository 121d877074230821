import type { Answer } from '../../core/text.ts';
import { resumeTopology } from '../../state/pauses.ts';
import { enabledTopology } from '../../topology/config/config.ts';
import { generalCommand } from '../command.ts';
import type { Invocation } from '../invocation.ts';
import { withAuditRow } from '../plan.ts';

export default () =>
  generalCommand('resume', 'end the pause of a topology', resume).argument('<topology>', 'as `describe` names it');

async function resume(invocation: Invocation, name: string): Promise<Answer> {
  const pausedInConfig = enabledTopology(invocation.config, name).settings.paused;
  return withAuditRow(invocation, async () => {
    const ended = await (await invocation.engine()).database.transaction((sql) => resumeTopology(sql, name));
    return {
      json: { topology: name, resumed: ended !== undefined, pausedInConfig },
      text: [
        ended
          ? `Resumed ${name}, which was paused since ${ended.since.toISOString()}.`
          : `${name} had no pause to end.`,
        ...(pausedInConfig ? ['The config has `paused: true` for it, so it stays still until you remove that.'] : []),
      ],
    };
  });
}
