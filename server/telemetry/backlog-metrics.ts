import type { Registry } from 'prom-client';
import type { Sql } from '../../core/postgres/database.ts';
import { countOpenLetters, countOutbox, countWaiting, type CodePile, type OutboxPile } from '../../state/backlog.ts';
import { countCalls, type CallPile } from '../../state/calls/call-backlog.ts';
import { countTimers, type TimerPile } from '../../state/timers/timer-backlog.ts';
import { countUrgentLetters } from '../../state/urgent-letters.ts';
import type { Engine } from '../../runtime/engine.ts';
import { boundedLabel } from './bounded-label.ts';
import { scrapedIn, type Sample } from './scraped.ts';

/** What lies in the database, so that every worker on it reports the same figures. Nothing is a 0, not a gap. */
export function backlogMetrics(registry: Registry, { config, database }: Engine): void {
  const add = scrapedIn(registry);
  const [codeLabel, topicLabel] = [boundedLabel(), boundedLabel()];

  const byCode = (name: string, help: string, count: (sql: Sql) => Promise<CodePile[]>) =>
    add(name, help, ['topology', 'code'], async () => {
      const piles = await database.transaction(count);
      const clear = config.topologies.filter((each) => !piles.some(({ topology }) => topology === each.name));
      return [
        ...piles.map((pile): Sample => [{ topology: pile.topology, code: codeLabel(pile.code) }, pile.count]),
        ...clear.map((each): Sample => [{ topology: each.name, code: '' }, 0]),
      ];
    });
  byCode(
    'pin_stream_waiting_events',
    'Events that wait for a dependency, or behind an earlier event of their key',
    countWaiting,
  );
  byCode('pin_stream_open_dead_letters', 'Dead letters that are still open', countOpenLetters);
  add(
    'pin_stream_urgent_dead_letters',
    'Those that no rule has called harmless',
    ['topology', 'topic', 'code'],
    async () =>
      (await countUrgentLetters(database)).map(({ count, ...labels }) => [
        { ...labels, code: codeLabel(labels.code) },
        count,
      ]),
  );

  let countingTimers: Promise<TimerPile[]> | undefined;
  const ofTimers = (name: string, help: string, read: (own: TimerPile[]) => number) =>
    add(name, help, ['topology'], async () => {
      const piles = await (countingTimers ??= database
        .transaction(countTimers)
        .finally(() => (countingTimers = undefined)));
      const names = new Set([...config.topologies.map((each) => each.name), ...piles.map((pile) => pile.topology)]);
      return [...names].map((topology) => [{ topology }, read(piles.filter((pile) => pile.topology === topology))]);
    });
  ofTimers('pin_stream_pending_timers', 'Timers that are still to fire', (own) =>
    own.reduce((sum, { count }) => sum + count, 0),
  );
  ofTimers('pin_stream_timer_overdue_seconds', 'For how long the earliest timer has been due, or 0', (own) =>
    Math.max(0, ...own.map(({ overdue }) => overdue)),
  );

  const declaredCalls = config.topologies
    .flatMap(({ pipelines }) => pipelines)
    .flatMap(({ topology, declaration }) => [...declaration.calls.keys()].map((name) => ({ topology, name })));
  let countingCalls: Promise<CallPile[]> | undefined;
  const ofCalls = (metric: string, help: string, read: (own: CallPile[]) => number) =>
    add(metric, help, ['topology', 'call'], async () => {
      const piles = await (countingCalls ??= database
        .transaction(countCalls)
        .finally(() => (countingCalls = undefined)));
      const byName = Map.groupBy(piles, ({ topology, name }) => `${name} ${topology}`);
      return [
        ...declaredCalls.map(({ topology, name }): Sample => [{ topology, call: name }, 0]),
        ...[...byName.values()].map((own): Sample => [{ topology: own[0]!.topology, call: own[0]!.name }, read(own)]),
      ];
    });
  ofCalls('pin_stream_pending_calls', 'Calls that are still to be made', (own) =>
    own.reduce((sum, { count }) => sum + count, 0),
  );
  ofCalls('pin_stream_failing_calls', 'Pending calls that have failed a try', (own) =>
    own.reduce((sum, { failing }) => sum + failing, 0),
  );
  ofCalls('pin_stream_call_age_seconds', 'Age of the oldest pending call, or 0', (own) =>
    Math.max(0, ...own.map(({ oldestAge }) => oldestAge)),
  );

  const outputs = config.topologies
    .flatMap(({ pipelines }) => pipelines)
    .flatMap(({ publishes, deadLetterTopic }) => [...publishes, deadLetterTopic])
    .map(topicLabel);
  let counting: Promise<OutboxPile[]> | undefined;
  const byTopic = (name: string, help: string, join: (sum: number, pile: OutboxPile) => number) =>
    add(name, help, ['topic'], async () => {
      const values = new Map(outputs.map((topic) => [topic, 0]));
      for (const pile of await (counting ??= database.transaction(countOutbox).finally(() => (counting = undefined)))) {
        const topic = topicLabel(pile.topic);
        values.set(topic, join(values.get(topic) ?? 0, pile));
      }
      return [...values].map(([topic, value]) => [{ topic }, value]);
    });
  byTopic('pin_stream_outbox_events', 'Unsent events in the outbox', (sum, { count }) => sum + count);
  byTopic('pin_stream_outbox_age_seconds', 'Age of the oldest unsent event, or 0', (age, { oldestAge }) =>
    Math.max(age, oldestAge),
  );
}
