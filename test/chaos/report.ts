import { writeFileSync } from 'node:fs';
import { tableLines } from '../../core/text.ts';
import type { Tally } from './campaign.ts';
import { check } from './checkers/index.ts';
import { isRemake, type Fault } from './faults.ts';
import { allPublished, isAnnouncement, type History, type Sent } from './history.ts';

const EXAMPLES = 3;

export const tallyText = ({ events, faults, restores, remakes, expiries, violations }: Tally) =>
  `${events} events, ${faults} faults (${restores} restores, ${remakes} topics made again, ${expiries} expiries), ${violations} violations`;

/** Checks a run, and says what it did and what was found. */
export function reportOn(history: History, faults: Fault[]): { tally: Tally; lines: string[] } {
  const violations = Object.entries(check(history));
  const { letters } = history.actual;
  const { tillMoves, tagChanges, raises, revokedSessions } = history.shared;
  const published = [...history.actual.published, ...history.overtaken.published];
  const distinct = [...new Map(published.map((sent) => [sent.headers.MessageId, sent])).values()];
  const counted = (names: string[]) =>
    [...Map.groupBy(names.toSorted(), String)].map(([name, all]) => [all.length, name]);
  const tally = {
    events: history.input.length,
    faults: faults.length,
    restores: history.restores.length,
    remakes: faults.filter(isRemake).length,
    expiries: history.samples.expiries.length,
    violations: violations.reduce((sum, [, found]) => sum + found.length, 0),
  };
  const amounts = [
    ...counted(history.input.map(({ topic }) => `records of ${topic}`)),
    [history.pin.changes.length, 'blocks and unblocks in PIN'],
    [tillMoves.length + tagChanges.length + raises.length, 'tills, tags and versions changed by another program'],
    [revokedSessions, 'of its sessions revoked'],
    [distinct.length, 'events published'],
    [distinct.filter(isAnnouncement).length, 'of those by a recovery'],
    [published.length - distinct.length, 'repeats of published events'],
    [earlyBlocks(history), 'blocks published ahead of an earlier record'],
    [letters.length, 'dead letters'],
    [history.replayed, 'more that were replayed'],
    [history.orders.filter(({ status }) => status === 'expired').length, 'orders expired'],
    [
      Math.round(history.restores.reduce((sum, { from, to }) => sum + to - from, 0) / 1000),
      "seconds in restores' windows",
    ],
  ];
  const lines = [
    ...tableLines(['COUNT', 'FAULT'], counted(faults)),
    '',
    ...tableLines(['COUNT', 'WORK'], amounts),
    '',
    ...tableLines(
      ['VIOLATIONS', 'CHECKER'],
      violations.map(([checker, { length }]) => [length, checker]),
    ),
    '',
    ...violations.flatMap(([checker, found]) =>
      found.slice(0, EXAMPLES).flatMap((text) => `${checker}: ${text}`.split('\n')),
    ),
  ];
  return { tally, lines };
}

function earlyBlocks({ input, overtaken }: History): number {
  const offsets = new Map(input.toReversed().map(({ headers, offset }) => [headers.MessageId, offset]));
  const offsetOf = ({ headers }: Sent) => offsets.get(headers.CorrelationId) ?? NaN;
  const distinct = new Map(overtaken.published.map((sent) => [sent.headers.MessageId, sent])).values();
  const isEarly = (sent: Sent, at: number, own: Sent[]) =>
    sent.headers.EventType!.endsWith('blocked') && own.slice(at).some((later) => offsetOf(later) < offsetOf(sent));
  return [...Map.groupBy(distinct, ({ key }) => key).values()].flatMap((own) => own.filter(isEarly)).length;
}

/** One JSON line for each record, change by the operator or the other program, restore and gap, and the workers' logs, for `grep`. */
export function saveEvidence(file: string, history: History): void {
  const { input, outputs, pin, restores, samples, shared, exits } = history;
  const records = [
    input,
    allPublished(history),
    outputs,
    pin.changes,
    pin.users,
    restores,
    samples.gaps,
    shared.tillMoves,
    shared.tagChanges,
    shared.raises,
  ]
    .flat()
    .map((it) => JSON.stringify(it));
  writeFileSync(file, [...records, ...exits.map(({ log }) => log)].join('\n'));
}
