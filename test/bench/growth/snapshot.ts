// What a worker costs Postgres after it has worked through a queue whose dead rows another session's snapshot keeps.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import pg from 'pg';
import { inChunks } from '../../../cli/chunks.ts';
import { pause } from '../../../core/backoff.ts';
import type { OutboundRecord } from '../../../core/record.ts';
import { KafkaPublisher } from '../../../sinks/kafka-publisher.ts';
import { atRate } from '../../../tools/load/pacing.ts';
import type { Rig } from '../../../tools/load/rig.ts';
import type { Bench } from '../bench.ts';
import { startCpuClock } from '../usage.ts';
import { times } from './stage.ts';

export const DEAD_SIZES = [20_000, 200_000] as const;
export const UNDER_SNAPSHOT = {
  timers: { measure: "An idle worker's cost to Postgres under a snapshot, by timers fired", rate: 0 },
  tombstones: { measure: 'The same at 30 events a second, by tombstones sent', rate: 30 },
};
export type SnapshotRow = keyof typeof UNDER_SNAPSHOT;
export const SNAPSHOT_ROWS = Object.keys(UNDER_SNAPSHOT) as SnapshotRow[];

const TIMERS_A_VISIT = 10;
/** The relay needs the first to slow its polls down. */
const SECONDS = { settling: 4, measured: 8 };
const POLL_MS = 500;
/** A bundle each, which leaves the most dead rows. Other programs store their events so. */
const TOMBSTONES = `INSERT INTO pin_stream.outbox_bundles (topic, events, lines)
  SELECT $1, 1, format(E'"%s"\\t[]\\t', number) FROM generate_series(1, $2) AS number`;

const visit = (timers: number): OutboundRecord => ({
  key: randomUUID(),
  value: JSON.stringify({ timers }),
  headers: [
    ['EventType', 'Visited'],
    ['MessageId', randomUUID()],
  ],
});

/** The CPU milliseconds of the workers' sessions so far. The usual count, in ticks of 10 ms, is too coarse here. */
async function sessionMs({ database }: Rig): Promise<number> {
  const sessions = await database.query<{ pid: number }>(
    `SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'pin-stream'`,
  );
  const nanoseconds = (pid: number) => {
    try {
      return parseInt(readFileSync(`/proc/${pid}/schedstat`, 'utf8'));
    } catch {
      return NaN;
    }
  };
  return sessions.reduce((sum, { pid }) => sum + nanoseconds(pid) / 1e6, 0);
}

export function runUnderSnapshot(bench: Bench, row: SnapshotRow, size: number) {
  return bench.withPeerRig({ module: 'test/bench/growth/reminders.ts' }, async (rig) => {
    const { scratch, connection, config, database } = rig;
    const publisher = new KafkaPublisher({ connection, ...config.settings.kafka });
    const dump = new pg.Client(rig.databaseUrl);
    scratch.defer('the connections', () => Promise.all([publisher.close(), dump.end()]));
    await dump.connect();
    await dump.query('BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SELECT');
    const worker = rig.startWorker(bench.programs.worker, { REDIS_URL: undefined, LOG_LEVEL: 'warn' });

    const expected = { handled: 0, outgoing: 0 };
    const send = (records: OutboundRecord[]) => publisher.send(config.topologies[0]!.pipelines[0]!.topic, records);
    const progress = async () => ({
      handled: (await database.query<{ sum: number }>('SELECT sum(events)::float8 FROM visitors'))[0]!.sum,
      outgoing: (await scratch.admin.offsets(rig.outputs, 'latest')).reduce((sum, { offset }) => sum + offset, 0),
    });
    async function finished() {
      await rig.settled();
      while ((await database.query('SELECT FROM pin_stream.timer_heads()')).length > 0)
        await rig.checkAlive().then(() => pause(POLL_MS));
      assert.deepEqual(await progress(), expected);
    }
    async function live(seconds: number) {
      const visits = [...times(UNDER_SNAPSHOT[row].rate * seconds, () => visit(0))];
      const over = pause(seconds * 1000, scratch.signal);
      for await (const records of atRate([visits], UNDER_SNAPSHOT[row].rate || 1)) await send(records);
      expected.handled += visits.length;
      expected.outgoing += visits.length;
      await over;
    }

    const [began, cpuClock] = [performance.now(), await startCpuClock(rig, worker.pid)];
    const visits = row === 'timers' ? size / TIMERS_A_VISIT : 1;
    for (const records of inChunks(
      times(visits, () => visit(TIMERS_A_VISIT)),
      1000,
    ))
      await send(records);
    expected.handled = visits * (1 + TIMERS_A_VISIT);
    if (row === 'tombstones') await database.query(TOMBSTONES, [rig.outputs[0], (expected.outgoing = size)]);
    await finished();
    const [seconds, cpu] = [(performance.now() - began) / 1000, await cpuClock()];

    await live(SECONDS.settling);
    const before = await sessionMs(rig);
    await live(SECONDS.measured);
    const postgresMs = ((await sessionMs(rig)) - before) / SECONDS.measured;
    await finished();
    // It fails if the snapshot has ended.
    await dump.query('SAVEPOINT still_held');
    return { events: size, seconds, perSecond: size / seconds, cpu, postgresMs, outgoing: expected.outgoing };
  });
}
