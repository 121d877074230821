import type { Registry } from 'prom-client';
import { throttledSeconds } from '../../kafka/client/cluster.ts';
import type { PartitionStatus } from '../../runtime/runner.ts';
import type { Worker } from '../../runtime/worker.ts';
import type { Probe, Probes } from './probes.ts';
import { scrapedIn, type Sample } from './scraped.ts';

const PARTITION = ['topology', 'topic', 'partition'];
const place = ({ topology, topic, partition }: PartitionStatus) => ({ topology, topic, partition });

/** The partitions that this worker holds. */
export function partitionMetrics(registry: Registry, worker: Worker): void {
  const { runners, keepers, pauseWatch } = worker;
  const add = scrapedIn(registry);
  add(
    'pin_stream_halted',
    '1 while a topology reads nothing, since it has a gap or cannot trust its database or its group',
    ['topology'],
    () => keepers.map((keeper) => [{ topology: keeper.topology.name }, worker.isHalted(keeper) ? 1 : 0]),
  );
  add(
    'pin_stream_open_gaps',
    'Ranges of records that Kafka deleted unread, until they are accepted',
    ['topology'],
    () => keepers.map(({ topology, gaps }) => [{ topology: topology.name }, gaps.length]),
  );
  add(
    'pin_stream_evictable',
    "1 while Redis can evict a topology's keys, or has evicted some for good",
    ['topology'],
    () => keepers.map(({ topology: { name } }) => [{ topology: name }, worker.evictions.get(name)?.problem ? 1 : 0]),
  );
  add('pin_stream_recovering', '1 while a topology recovers from a restore', ['topology'], () =>
    keepers.map(({ topology, halt, recovery }) => [{ topology: topology.name }, recovery && !halt ? 1 : 0]),
  );
  add(
    'pin_stream_pause_start_time_seconds',
    'When an operator paused a topology, and why',
    ['topology', 'reason'],
    () =>
      pauseWatch.pauses.map(({ topology, since, reason }) => [
        { topology, reason: reason ?? '' },
        since.getTime() / 1000,
      ]),
  );
  const partitions = () => runners.flatMap((runner) => runner.status());
  add('pin_stream_lag_records', 'Records not yet handled', PARTITION, () =>
    partitions().flatMap((each): Sample[] => (each.lag === undefined ? [] : [[place(each), each.lag]])),
  );
  add('pin_stream_lag_seconds', 'Age of the oldest record not yet handled, or 0', PARTITION, () => {
    const now = Date.now();
    return partitions().map((each) => [place(each), Math.max(0, now - (each.oldestTimestamp ?? now)) / 1000]);
  });
  add('pin_stream_paused', '1 while a partition is paused, and why', [...PARTITION, 'reason'], () =>
    partitions().map((each) => [{ ...place(each), reason: each.paused ?? '' }, each.paused ? 1 : 0]),
  );
}

/** How this worker gets on with its servers. */
export function serverMetrics(registry: Registry, { relay, engine: { marks } }: Worker, probes: Probes): void {
  const add = scrapedIn(registry);
  const ask = async ([dependency, probe]: [string, Probe]): Promise<Sample> => [
    { dependency },
    (await probe()) ? 0 : 1,
  ];
  add('pin_stream_dependency_up', '1 if it can be used', ['dependency'], () =>
    Promise.all(Object.entries(probes).map(ask)),
  );
  add('pin_stream_kafka_throttled_seconds_total', 'Time that brokers made it wait for a quota', ['request'], () =>
    [...throttledSeconds].map(([request, seconds]) => [{ request }, seconds]),
  );
  add('pin_stream_relay_owner', '1 if this worker sends the outbox', [], () => Number(relay.owner));
  add('pin_stream_relay_failing', '1 while sends to a topic fail', ['topic'], () =>
    [...relay.failures.keys()].map((topic) => [{ topic }, 1]),
  );
  add('pin_stream_redis_hits_total', 'Events that Redis knew as duplicates', [], () => marks?.counts.hits ?? 0);
  add('pin_stream_redis_misses_total', 'Events that Redis did not know', [], () => marks?.counts.misses ?? 0);
  add('pin_stream_redis_errors_total', 'Failed dedupe calls to Redis', [], () => marks?.counts.errors ?? 0);
}

/** prom-client's default set would wake an idle worker a hundred times a second, to watch the event loop. */
export function processMetrics(registry: Registry): void {
  const add = scrapedIn(registry);
  add('process_cpu_seconds_total', 'User and system CPU time', [], () => {
    const { user, system } = process.cpuUsage();
    return (user + system) / 1e6;
  });
  add('process_resident_memory_bytes', 'Resident memory', [], () => process.memoryUsage.rss());
  add('nodejs_heap_size_used_bytes', 'JavaScript heap in use', [], () => process.memoryUsage().heapUsed);
  add('process_start_time_seconds', 'Start time, since the Unix epoch', [], () => performance.timeOrigin / 1000);
}
