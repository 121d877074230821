import { Command } from 'commander';
import { UsageError } from '../../core/errors.ts';
import { keepInConflict } from '../../identity/operations/conflict.ts';
import { findSubjects, readSyncState } from '../../identity/operations/subject.ts';
import { PHONE_CONFLICT } from '../../identity/talent-sync/sync-state.ts';
import { talentSync } from '../../identity/talent-sync/topology.ts';
import type { Engine } from '../../topology/engine.ts';
import { resubmitLetters, type Resubmission } from '../../topology/resubmit.ts';
import { guidArgument } from '../arguments.ts';
import { enabledTopology, type CommonFlags } from '../context.ts';
import { printJson, printLines } from '../output.ts';
import { onEngine } from '../repair/connections.ts';
import { resubmissionLines } from '../repair/tables.ts';

interface Flags extends CommonFlags {
  readonly json?: boolean;
}

export function conflictCommand(): Command {
  const conflict = new Command('conflict').description('settle phone conflicts');
  conflict
    .command('resolve')
    .description("after a merge of accounts, resubmit all of a user's open dead letters in version order")
    .argument('<external-id>', "the user's Talent id", guidArgument)
    .option('--json', 'print the result as JSON')
    .action(async (talentId: string, flags: Flags) => {
      const result = await onEngine(flags, (engine) => resolve(engine, talentId));
      if (flags.json) return printJson(result);
      printLines(...(result.letters.length > 0 ? resubmissionLines(result.letters) : []), result.verdict);
    });
  return conflict;
}

async function resolve(engine: Engine, talentId: string) {
  const { config, database } = engine;
  const { name: topology } = enabledTopology(config, talentSync.name);
  const letters = await resubmitLetters(engine, { topology, keys: [talentId] });
  const conflict = letters.findLast(({ code, status }) => code === PHONE_CONFLICT && status === 'open');
  if (conflict) await database.transaction((sql) => keepInConflict(sql, talentId));

  const sync = await readSyncState(database, talentId);
  if (!sync && letters.length === 0)
    throw new UsageError(
      `The Talent id ${talentId} has no sync state and no dead letters; \`explain\` finds it from a PIN id`,
    );
  const user = (await findSubjects(database, talentId)).find((subject) => subject.talentId === talentId);
  const lastStale = letters.findLastIndex(({ outcome }) => outcome === 'skipped-stale');
  const needsSnapshot = lastStale >= 0 && !letters.slice(lastStale).some(({ outcome }) => outcome === 'updated');
  const verdict = [
    conclusion(letters, conflict),
    ...(needsSnapshot
      ? ['A letter had gone stale and is closed as superseded: Talent must send a fresh snapshot.']
      : []),
    ...(user ? [`The ${user.kind} ${user.id} is ${user.status}.`] : []),
    ...(sync ? [`The sync state is ${sync.status}.`] : []),
  ].join(' ');
  return { letters, syncStatus: sync?.status ?? null, needsSnapshot, verdict };
}

function conclusion(letters: readonly Resubmission[], conflict: Resubmission | undefined): string {
  if (conflict) return `The conflict stands: the user ${String(conflict.details?.holderId)} holds the phone.`;
  if (letters.length === 0) return 'There is no open dead letter.';
  const codes = new Set(letters.filter(({ status }) => status === 'open').map(({ code, outcome }) => code ?? outcome));
  return codes.size > 0 ? `Still open: ${[...codes].join(', ')}.` : 'Every letter is closed.';
}
