import { age, counted, type Answer, type TextTable } from '../../core/text.ts';
import { isRelayed, type CodePile } from '../../state/backlog.ts';
import type { CallPile } from '../../state/calls/call-backlog.ts';
import { readPauses } from '../../state/pauses.ts';
import type { TimerPile } from '../../state/timers/timer-backlog.ts';
import type { HeldPile } from '../../state/waiting/held.ts';
import { readBacklog } from '../../runtime/backlog.ts';
import { evictionProblems } from '../../runtime/positions/evictions.ts';
import { groupStatuses, openGaps, type GroupStatus } from '../../runtime/status.ts';
import { generalCommand } from '../command.ts';
import type { Invocation } from '../invocation.ts';
import { outboxTable, pauseLine } from '../tables.ts';

export default () =>
  generalCommand(
    'status',
    'show gaps, pauses, lag per partition, waiting events, timers, calls, open dead letters and the outbox backlog',
    status,
    'print the result as JSON, with ages in seconds',
  );

async function status({ config, engine, kafkaIfNamed }: Invocation): Promise<Answer> {
  const stores = await engine();
  const { database, redis } = stores;
  const backlog = await database.longTransaction(readBacklog);
  const relayed = await isRelayed(database);
  const pauses = await readPauses(database);
  const [groups, gaps] = await Promise.all([
    groupStatuses(kafkaIfNamed(), config.topologies, database),
    openGaps(kafkaIfNamed(), config.topologies, stores),
  ]);
  // An outage of Redis shows as paused partitions.
  const evictions = redis ? await evictionProblems(redis, config.topologies).catch(() => []) : [];
  const awaited = backlog.dependencies.map(({ topology, dependency, count }) => ({
    TOPOLOGY: topology,
    DEPENDENCY: dependency,
    EVENTS: count,
  }));
  const text = [
    ...gaps.flatMap((gap) => [gap.text, '']),
    ...evictions.flatMap((line) => [line, '']),
    ...pauses.flatMap((pause) => [pauseLine(pause), '']),
    ...backlog.holds.flatMap(({ topology, text }) => [`${topology}: ${text}`, '']),
    ...groups.flatMap(groupText),
    { title: 'Waiting events', rows: backlog.waiting.map(pileRow) },
    ...(awaited.length > 0 ? [{ title: 'Most waited for', rows: awaited }] : []),
    ...(backlog.held.length > 0 ? [{ title: 'Most events held', rows: backlog.held.map(heldRow) }] : []),
    ...(backlog.timers.length > 0 ? [{ title: 'Pending timers', rows: backlog.timers.map(timerRow) }] : []),
    ...(backlog.calls.length > 0 ? [{ title: 'Pending calls', rows: backlog.calls.map(callRow) }] : []),
    { title: 'Open dead letters', rows: backlog.deadLetters.map(pileRow) },
    outboxTable(backlog.outbox),
    relayed ? 'A worker is relaying the outbox.' : 'No worker is relaying the outbox.',
  ];
  return { json: { groups, gaps, evictions, pauses, ...backlog, relayed }, text };
}

function pileRow({ topology, code, count, oldestAge }: CodePile) {
  return { TOPOLOGY: topology, CODE: code, EVENTS: count, OLDEST: age(oldestAge) };
}

function heldRow({
  topology,
  key,
  count,
  oldestAge,
  behind,
  code,
  isLetter,
}: Omit<HeldPile, 'key'> & { key: string | null }) {
  const BEHIND = isLetter ? `the dead letter ${behind}` : 'an event that waits';
  return { TOPOLOGY: topology, KEY: key, EVENTS: count, OLDEST: age(oldestAge), BEHIND, CODE: code };
}

function timerRow({ topology, pipeline, count, estimated, next, overdue }: TimerPile) {
  const TIMERS = estimated ? `about ${count}` : count;
  return { TOPOLOGY: topology, TOPIC: pipeline, TIMERS, NEXT: next, OVERDUE: overdue > 0 ? age(overdue) : '-' };
}

function callRow({ topology, name, count, oldestAge, failing, error }: CallPile) {
  return { TOPOLOGY: topology, CALL: name, CALLS: count, OLDEST: age(oldestAge), FAILING: failing, ERROR: error };
}

function groupText({
  topology,
  group,
  workers = 0,
  partitions,
  problem,
  doubt,
  outages = [],
}: GroupStatus): (string | TextTable)[] {
  if (problem) return [`${topology} (group ${group}): lag unknown: ${problem}`, ''];
  const total = partitions.reduce((sum, { lag }) => sum + lag, 0);
  const rows = partitions.map(({ topic, partition, committed, end, lag }) => ({
    TOPIC: topic,
    PARTITION: partition,
    COMMITTED: committed ?? '-',
    END: end,
    LAG: lag,
  }));
  return [
    ...(doubt ? [`${topology}: ${doubt}`] : []),
    ...[...Map.groupBy(outages, ({ cause }) => cause)].map(
      ([cause, { length }]) => `${topology} has paused ${counted(length, 'partition')}: ${cause}`,
    ),
    { title: `${topology} (group ${group}), ${counted(workers, 'worker')}, lag ${total}`, rows },
  ];
}
