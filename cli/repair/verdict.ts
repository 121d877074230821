import { PHONE_CONFLICT } from '../../identity/talent-sync/sync-state.ts';
import { DEFAULT_ROLE_MISSING } from '../../identity/talent-sync/user-rule.ts';
import type { Explanation, Reading } from './explanation.ts';
import { age, counted } from './tables.ts';

export interface HoldUp {
  readonly cause: 'conflict' | 'dead-letter' | 'waiting' | 'outbox' | 'lag' | 'discarded' | 'unknown';
  readonly text: string;
}

/** What holds the subject's events up: first what needs a person, then what is certain, then what may be. */
export function holdUpsOf(explanation: Explanation): HoldUp[] {
  const { subject, deadLetters, waiting, outbox, relayed, readings } = explanation;
  const found: HoldUp[] = [];
  const add = (cause: HoldUp['cause'], text: string) => found.push({ cause, text });
  const open = deadLetters.filter(({ status }) => status === 'open');

  const conflict = open.findLast(({ code }) => code === PHONE_CONFLICT);
  if (conflict) {
    const advice = `Merge the accounts, then run \`conflict resolve ${conflict.key}\`.`;
    add('conflict', `The user ${String(conflict.details?.holderId)} holds the phone. ${advice}`);
  }
  for (const [code, [letter]] of Map.groupBy(open, (each) => each.code)) {
    if (code === PHONE_CONFLICT) continue;
    add('dead-letter', `An event is dead-lettered as ${code}: see \`dlq show ${letter?.id}\`.`);
  }
  // A missing user is most often the result of another wait.
  const byCause = waiting.toSorted((a, b) => +a.dependency.startsWith('user:') - +b.dependency.startsWith('user:'));
  for (const [dependency, [event]] of Map.groupBy(byCause, (each) => each.dependency)) {
    const [kind, id] = dependency.split(':');
    let advice = kind === 'company' && id !== event?.key ? `: see \`explain ${id}\`` : '';
    if (event?.code === DEFAULT_ROLE_MISSING) advice = ': restore the system role';
    add('waiting', `An event waits for ${dependency} (${event?.code})${advice}.`);
  }
  if (outbox.length > 0) {
    const events = counted(
      outbox.reduce((sum, { count }) => sum + count, 0),
      'event',
    );
    const oldest = age(Math.max(...outbox.map(({ oldestAge }) => oldestAge)));
    add('outbox', `The outbox holds ${events} unsent for ${oldest}${relayed ? '' : ', and no worker is relaying it'}.`);
  }
  for (const reading of readings) if (reading.topicLag) add('lag', lagText(reading));
  for (const { id, status, version, code } of deadLetters) {
    if (status === 'discarded' && (version === null || version > (subject?.replicaVersion ?? -1n)))
      add('discarded', `The dead letter ${id} (${code}) was discarded, so its event stays skipped.`);
  }
  const problem = readings.find((reading) => reading.problem)?.problem;
  if (problem) add('unknown', `An event may be unread: the lag is unknown (${problem}).`);
  return found;
}

/** One line: what the subject is now, and the first thing that holds it up. */
export function verdictOf({ subject }: Explanation, [first]: readonly HoldUp[]): string {
  const state = subject ? `The ${subject.kind} is ${subject.status}.` : 'PIN has no user or company with this id.';
  const nothing =
    subject?.talentId === null ? 'Talent does not know this account' : 'every event in Kafka has been handled';
  return `${state} ${first?.text ?? `Nothing is held up: ${nothing}.`}`;
}

function lagText({ topology, topic, partition, lag, topicLag = 0, workers, paused }: Reading): string {
  const where = lag
    ? `${counted(lag, 'record')} behind on its partition, ${partition} of ${topic}`
    : `${counted(topicLag, 'record')} behind on other partitions of ${topic}, where a producer may have put it`;
  const why = workers === 0 ? ', and has no worker' : paused ? ', and is paused in the config' : '';
  return `An event may be unread: ${topology} is ${where}${why}.`;
}
