import type { Registry } from 'prom-client';
import type { PositionKeeper } from '../../topology/positions/keeper.ts';
import type { PartitionStatus } from '../../topology/runner.ts';
import type { Worker } from '../../topology/worker.ts';
import type { Probe, Probes } from './probes.ts';
import { scraped, type Sample } from './scraped.ts';

const PARTITION = ['topology', 'topic', 'partition'];
const place = ({ topology, topic, partition }: PartitionStatus) => ({ topology, topic, partition });

/** The partitions that this worker holds. */
export function partitionMetrics(registry: Registry, { runners, keepers }: Worker): void {
  const flag = (name: string, help: string, isSet: (keeper: PositionKeeper) => unknown) =>
    scraped(registry, { name, help, labels: ['topology'] }, () =>
      keepers.map((keeper) => [{ topology: keeper.topology.name }, isSet(keeper) ? 1 : 0]),
    );
  flag('pin_stream_halted', '1 while a topology reads nothing, since it cannot trust its database', ({ halt }) => halt);
  flag(
    'pin_stream_recovering',
    '1 while a topology recovers from a restore',
    ({ halt, recovery }) => recovery && !halt,
  );
  const partitions = () => runners.flatMap((runner) => runner.status());
  scraped(registry, { name: 'pin_stream_lag_records', help: 'Records not yet handled', labels: PARTITION }, () =>
    partitions().flatMap((each): Sample[] => (each.lag === undefined ? [] : [[place(each), each.lag]])),
  );
  scraped(
    registry,
    { name: 'pin_stream_lag_seconds', help: 'Age of the oldest record not yet handled, or 0', labels: PARTITION },
    () => {
      const now = Date.now();
      return partitions().map((each) => [place(each), Math.max(0, now - (each.oldestTimestamp ?? now)) / 1000]);
    },
  );
  scraped(
    registry,
    { name: 'pin_stream_paused', help: '1 while a partition is paused, and why', labels: [...PARTITION, 'reason'] },
    () => partitions().map((each) => [{ ...place(each), reason: each.paused ?? '' }, each.paused ? 1 : 0]),
  );
}

/** How this worker gets on with its servers. */
export function serverMetrics(registry: Registry, { relay, engine: { marks } }: Worker, probes: Probes): void {
  scraped(registry, { name: 'pin_stream_dependency_up', help: '1 if it can be used', labels: ['dependency'] }, () =>
    Promise.all(
      Object.entries<Probe>({ ...probes }).map(async ([dependency, probe]): Promise<Sample> => [
        { dependency },
        (await probe()) ? 0 : 1,
      ]),
    ),
  );
  scraped(registry, { name: 'pin_stream_relay_owner', help: '1 if this worker sends the outbox' }, () => [
    [{}, Number(relay.owner)],
  ]);
  scraped(
    registry,
    { name: 'pin_stream_relay_failing', help: '1 while sends to a topic fail', labels: ['topic'] },
    () => [...relay.failures.keys()].map((topic) => [{ topic }, 1]),
  );
  const helps = {
    hits: 'Events that Redis knew as duplicates',
    misses: 'Events that Redis did not know',
    errors: 'Failed dedupe calls to Redis',
  };
  for (const count of ['hits', 'misses', 'errors'] as const) {
    scraped(registry, { name: `pin_stream_redis_${count}_total`, help: helps[count] }, () => [
      [{}, marks?.counts[count] ?? 0],
    ]);
  }
}

/** prom-client's default set would wake an idle worker a hundred times a second, to watch the event loop. */
export function processMetrics(registry: Registry): void {
  const add = (name: string, help: string, read: () => number) =>
    scraped(registry, { name, help }, () => [[{}, read()]]);
  add('process_cpu_seconds_total', 'User and system CPU time', () => {
    const { user, system } = process.cpuUsage();
    return (user + system) / 1e6;
  });
  add('process_resident_memory_bytes', 'Resident memory', () => process.memoryUsage.rss());
  add('nodejs_heap_size_used_bytes', 'JavaScript heap in use', () => process.memoryUsage().heapUsed);
  add('process_start_time_seconds', 'Start time, since the Unix epoch', () => performance.timeOrigin / 1000);
}
