// Runs on input that is already in Kafka. The clock starts when the consumer has joined its group, just before its first
// fetch, and stops when the broker has the last outgoing event. Both times are read afterwards, from the log and the topics.
import assert from 'node:assert/strict';
import { Arrivals } from '../../tools/load/arrivals.ts';
import type { Rig } from '../../tools/load/rig.ts';
import type { WorkerProcess } from '../../tools/load/worker-process.ts';
import type { Bench, Build, Contender } from './bench.ts';
import type { Input } from './input.ts';
import { directLink, type Link } from './link.ts';
import { peakMegabytes, startCpuClock } from './usage.ts';
import { verify } from './verify.ts';

/** The baseline runs on a short prefix, where its start would weigh far more than the worker's does. */
const BASELINE_WARM_UP_SHARE = 0.2;

export async function startConsumer(bench: Bench, rig: Rig, contender: Contender | Build, link = directLink(rig)) {
  const consumer = rig.startWorker(bench.programs[contender], { DATABASE_URL: link.url });
  const { time } = await consumer.started(
    ({ msg, topology }) => msg === 'Joined the group' && topology === 'talent-sync',
    rig.scratch.signal,
  );
  return { consumer, joinedAt: time };
}

async function drain(bench: Bench, rig: Rig, contender: Contender | Build, link = directLink(rig)) {
  const { consumer, joinedAt } = await startConsumer(bench, rig, contender, link);
  link.take();
  const cpuClock = await startCpuClock(rig, consumer.pid);
  await rig.settled();
  const usage = { ...link.take(), cpu: await cpuClock(), megabytes: peakMegabytes(consumer.pid) };
  await rig.stopWorkers();
  return { joinedAt, usage, ...(await readOutcomes(consumer)) };
}

async function readOutcomes(consumer: WorkerProcess) {
  const times: number[] = [];
  let duplicates = 0;
  for await (const { topology, outcome, time } of consumer.log()) {
    if (topology === 'talent-blocks') continue;
    if (outcome && outcome !== 'waiting') times.push(time);
    if (outcome === 'skipped-duplicate') duplicates++;
  }
  return { times, duplicates };
}

function speed(events: number, from: number, to: number) {
  const seconds = (to - from) / 1000;
  return { events, seconds, perSecond: events / seconds };
}

export async function runFresh(bench: Bench, rig: Rig, contender: Contender | Build, { events }: Input, link?: Link) {
  const { joinedAt, usage, times, duplicates } = await drain(bench, rig, contender, link);
  assert.deepEqual({ outcomes: times.length, duplicates }, { outcomes: events, duplicates: 0 });
  const arrivals = await new Arrivals(rig).read();
  const warmUp = contender === 'baseline' ? Math.floor(events * BASELINE_WARM_UP_SHARE) : 0;
  const end = Math.max(arrivals.lastTimestamp, times.at(-1)!);
  return {
    ...speed(events - warmUp, times[warmUp - 1] ?? joinedAt, end),
    ...usage,
    ...(await verify(rig, events, arrivals, contender === 'earlier')),
  };
}

/** After `runFresh`: a new process in a new group reads it all again. Nothing goes out, so the last outcome ends it. */
export async function runDuplicates(bench: Bench, rig: Rig, by: Build, { events }: Input) {
  for (const { group } of rig.config.topologies) await rig.scratch.deleteGroup(group);
  await rig.database.query('DELETE FROM pin_stream.positions');
  const { joinedAt, usage, times, duplicates } = await drain(bench, rig, by);
  assert.deepEqual({ outcomes: times.length, duplicates }, { outcomes: events, duplicates: events });
  return {
    ...speed(events, joinedAt, times.at(-1)!),
    ...usage,
    ...(await verify(rig, events, await new Arrivals(rig).read(), by === 'earlier')),
  };
}
