// One job on the worker, on an earlier commit's, or on a Spring Kafka worker. Each is warmed up, and a table lock then holds
// it back while the backlog is laid. The clock runs from the end of that lock until the broker has the last outgoing event.
import assert from 'node:assert/strict';
import pg from 'pg';
import { pause } from '../../../core/backoff.ts';
import type { OutboundRecord } from '../../../core/record.ts';
import type { Rig } from '../../../tools/load/rig.ts';
import { KafkaPublisher } from '../../../sinks/kafka-publisher.ts';
import type { Bench, Build } from '../bench.ts';
import { countingLink, delayingLink, directLink, type Link } from '../link.ts';
import { peakMegabytes, startCpuClock } from '../usage.ts';
import { JOBS, type Job } from './jobs.ts';
import { startSpring } from './spring.ts';

interface Entry {
  readonly job: keyof typeof JOBS;
  readonly by: Build | 'tuned' | 'usual';
  readonly link?: (rig: Rig) => Promise<Link>;
}

const PEERS = {
  accounts: { job: 'accounts', by: 'worker' },
  'tuned Spring': { job: 'accounts', by: 'tuned' },
  'usual Spring': { job: 'accounts', by: 'usual' },
  'accounts, delayed': { job: 'accounts', by: 'worker', link: delayingLink },
  'Spring, delayed': { job: 'accounts', by: 'tuned', link: delayingLink },
  'accounts, counted': { job: 'accounts', by: 'worker', link: (rig) => countingLink(rig, /\baccounts\b/) },
  mirror: { job: 'mirror', by: 'worker' },
  'plain mirror': { job: 'plain mirror', by: 'worker' },
  transfers: { job: 'transfers', by: 'worker' },
  'earlier transfers': { job: 'transfers', by: 'earlier' },
  repeats: { job: 'repeats', by: 'worker' },
  'earlier repeats': { job: 'repeats', by: 'earlier' },
} satisfies Record<string, Entry>;
export type Peer = keyof typeof PEERS;

const POLL_MS = 100;
const STALL_LIMIT_MS = 120_000;
const HANDLED = 'SELECT coalesce(sum(next_offset), 0)::float8 AS sum FROM pin_stream.positions';

async function start(bench: Bench, rig: Rig, by: Entry['by'], { url }: Link) {
  // The Spring workers have neither Redis nor a log line for each event.
  if (by === 'worker' || by === 'earlier')
    return rig.startWorker(bench.programs[by], { DATABASE_URL: url, REDIS_URL: undefined, LOG_LEVEL: 'warn' });
  const spring = await startSpring({ ...rig, databaseUrl: url }, by);
  rig.scratch.defer('a Spring worker', () => spring.stop());
  return spring;
}

export function runPeer(bench: Bench, peer: Peer, warmUp: number, events: number) {
  const { job: name, by }: Entry = PEERS[peer];
  const job = JOBS[name]();
  return bench.withPeerRig(
    job,
    (rig) => runJob(bench, rig, peer, job, warmUp, events),
    by === 'earlier' ? by : 'worker',
  );
}

async function runJob(bench: Bench, rig: Rig, peer: Peer, job: Job, warmUp: number, events: number) {
  const { scratch, connection, config } = rig;
  const { by, link: openLink = directLink }: Entry = PEERS[peer];
  const publisher = new KafkaPublisher({ connection, ...config.settings.kafka });
  const gate = new pg.Client(rig.databaseUrl);
  scratch.defer('the connections', () => Promise.all([publisher.close(), gate.end()]));
  await gate.connect();
  await gate.query(job.setUp);
  const link = await openLink(rig);
  const worker = await start(bench, rig, by, link);

  let sent = 0;
  async function produce(chunks: Iterable<OutboundRecord[]>) {
    for (const records of chunks) {
      await publisher.send(config.topologies[0]!.pipelines[0]!.topic, records);
      sent += records.length;
    }
  }
  const published = async () =>
    (await scratch.admin.offsets(rig.outputs, 'latest')).reduce((sum, { offset }) => sum + offset, 0);
  // The last records may publish nothing. The worker's positions commit with its rows, and Spring stores none.
  const unhandled = async () =>
    by === 'tuned' || by === 'usual' ? 0 : sent - (await rig.database.query<{ sum: number }>(HANDLED))[0]!.sum;
  const unfinished = async () => Math.max(0, job.outgoing() - (await published())) || unhandled();
  async function drained() {
    let last = { left: NaN, at: 0 };
    for (let left = await unfinished(); left > 0; left = await unfinished()) {
      if (left !== last.left) last = { left, at: performance.now() };
      if (performance.now() - last.at > STALL_LIMIT_MS) throw new Error(`${peer} has stalled`);
      scratch.signal.throwIfAborted();
      await worker.checkAlive();
      await pause(POLL_MS);
    }
  }

  await produce(job.warmUp(warmUp));
  await drained();
  await gate.query('VACUUM ANALYZE');
  if (!bench.sharedServers) await gate.query('CHECKPOINT');
  await gate.query(`BEGIN; LOCK TABLE ${job.gate}`);
  await produce(job.backlog(events));
  const cpuClock = await startCpuClock(rig, worker.pid);
  link.take();
  const began = performance.now();
  await gate.query('COMMIT');
  await drained();
  const seconds = (performance.now() - began) / 1000;
  const usage = { ...link.take(), cpu: await cpuClock(), megabytes: peakMegabytes(worker.pid) };

  const { rows } = await gate.query(job.check);
  const outgoing = await published();
  assert.deepEqual({ rows, outgoing }, { rows: job.expected(), outgoing: job.outgoing() });
  return { events, seconds, perSecond: events / seconds, ...usage, outgoing };
}
