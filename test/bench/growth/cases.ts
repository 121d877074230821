// Loads that must cost the same for each event, in time and in memory, at a small size and at a large one. The worker
// is paused while the backlog is laid, and the clock runs from its resumption to its last outcome.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import kafkajs from 'kafkajs';
import pg from 'pg';
import { inChunks } from '../../../cli/chunks.ts';
import { kafkaClient } from '../../services/kafka-client.ts';
import { headerEntries, newUser, userBlocked, userUpserted } from '../../support/events.ts';
import { generateEvents } from '../../support/samples.ts';
import type { Bench } from '../bench.ts';
import { peakMegabytes, startCpuClock } from '../usage.ts';
import { openStage, times, type Stage } from './stage.ts';

interface Case {
  readonly measure: string;
  /** In the name of a run, after its size. */
  readonly unit: string;
  readonly sizes: readonly [small: number, large: number];
  partitions(this: void, size: number): number;
  /** Lays the backlog, and resolves to its number of events and to how many of them must be left waiting. */
  lay(this: void, stage: Stage, size: number, events: number): Promise<{ events: number; waiting?: number }>;
}

const LARGE_RECORD_BYTES = 900_000;
const STORED_UPDATES = 50_000;

export const GROWTH = {
  waiting: {
    measure: 'Events waiting under one key',
    unit: 'waiting',
    sizes: [5000, 50_000],
    partitions: () => 1,
    async lay({ send, user }, size) {
      const Id = randomUUID();
      await send(times(size, (index) => userBlocked({ Id, Version: index + 1 })));
      await send([userBlocked({ Id: user.Id, Version: 2 })]);
      return { events: size + 1, waiting: size };
    },
  },
  partitions: {
    measure: 'Partitions',
    unit: 'partitions',
    sizes: [12, 240],
    partitions: (size) => size,
    lay: async ({ sendRecords }, _size, events) => ({ events: await sendRecords(generateEvents({ events })) }),
  },
  gzip: {
    measure: 'Records of 900 KB in two gzip batches',
    unit: 'of 900 KB',
    sizes: [50, 500],
    partitions: () => 1,
    async lay({ rig, usersTopic, tenantId }, size) {
      const Padding = '.'.repeat(LARGE_RECORD_BYTES);
      const producer = kafkaClient(rig.scratch.servers.brokers).producer({
        createPartitioner: kafkajs.Partitioners.DefaultPartitioner,
      });
      rig.scratch.defer('a producer', () => producer.disconnect());
      await producer.connect();
      const events = times(size, () => userUpserted({ ...newUser(tenantId), Padding }));
      for (const half of inChunks(events, size / 2)) {
        const messages = half.map((event) => ({ ...event, headers: Object.fromEntries(headerEntries(event)) }));
        await producer.send({ topic: usersTopic, messages, compression: kafkajs.CompressionTypes.GZIP });
      }
      return { events: size };
    },
  },
  stored: {
    measure: 'Stored users',
    unit: 'stored',
    sizes: [100_000, 1_000_000],
    partitions: () => 6,
    async lay(stage, size) {
      await storeUsers(stage, size);
      const update = (index: number) => {
        // A prime stride visits users all over the table, and none twice.
        const number = (index * 7919) % size;
        const Id = `${(number * idStep(size)).toString(16).padStart(8, '0')}${ID_END}`;
        const FullName = { FirstName: 'Анна', LastName: 'Петрова' };
        return userUpserted({ Id, TenantId: stage.tenantId, PhoneNumber: `+${PHONES + number}`, FullName, Version: 2 });
      };
      const events = await stage.send(times(STORED_UPDATES, update));
      return { events };
    },
  },
} satisfies Record<string, Case>;

export type GrowthRow = keyof typeof GROWTH;
export const GROWTH_ROWS = Object.keys(GROWTH) as GrowthRow[];
export type GrowthPhase = `${number} ${string}`;
export const growthPhase = (row: GrowthRow, size: number): GrowthPhase => `${size} ${GROWTH[row].unit}`;

const PHONES = 79_261_000_000;
const ID_END = '-0000-4000-8000-000000000000';
/** Ids are spread over their whole range, as random ones are, but are stored in order, which is much quicker. */
const idStep = (users: number) => Math.floor(2 ** 32 / users);

/** Copies the one user that the worker has created, with their role, sync state and inbox mark. */
async function storeUsers({ rig: { database, databaseUrl } }: Stage, count: number): Promise<void> {
  const copies = {
    'identity.users': { id: 'new.id', external_talent_user_id: 'new.id', phone_number: `'+' || ${PHONES} + number` },
    'identity.role_assignments': { id: 'new.id', user_id: 'new.id' },
    'identity.talent_sync_state': { external_id: 'new.id', local_id: 'new.id' },
    'pin_stream.inbox': { id: 'new.id' },
  };
  for (const [table, changed] of Object.entries<Record<string, string>>(copies)) {
    const own = table.endsWith('sync_state') ? `WHERE aggregate_type = 'User'` : '';
    await database.longTransaction(async (sql) => {
      const [model] = await sql.query<object>(`SELECT * FROM ${table} LIMIT 1`);
      const columns = Object.keys(model!).map((name) => changed[name] ?? `model.${name}`);
      await sql.query('SET LOCAL session_replication_role = replica'); // Spares the checks of foreign keys
      await sql.query(
        `WITH model AS MATERIALIZED (SELECT * FROM ${table} ${own} LIMIT 1)
         INSERT INTO ${table} SELECT ${columns.join()} FROM model, generate_series(0::bigint, ${count - 1}) AS number,
           LATERAL (SELECT (lpad(to_hex(number * ${idStep(count)}), 8, '0') || '${ID_END}')::uuid AS id) AS new`,
      );
    });
  }
  // Rows that have been stored for a while are vacuumed. Left to autovacuum, that work would fall into the timed run.
  const client = new pg.Client(databaseUrl);
  await client.connect();
  await client.query(`VACUUM ANALYZE ${Object.keys(copies).join()}`).finally(() => client.end());
}

export function runGrowth(bench: Bench, row: GrowthRow, size: number, backlog: number) {
  const { partitions, lay }: Case = GROWTH[row];
  return bench.withScratch(async (scratch) => {
    const stage = await openStage(bench, scratch, { partitions: partitions(size) });
    const { rig, worker } = stage;
    rig.tune({ paused: true });
    await worker.started(({ msg }) => msg === 'config reloaded', scratch.signal);
    const { events, waiting = 0 } = await lay(stage, size, backlog);
    if (!bench.sharedServers) await rig.database.longTransaction((sql) => sql.query('CHECKPOINT'));

    const cpuClock = await startCpuClock(rig, worker.pid);
    const began = Date.now();
    rig.tune({ paused: false });
    await rig.settled();
    const usage = { cpu: await cpuClock(), megabytes: peakMegabytes(worker.pid) };
    await rig.stopWorkers();

    const outcomes = new Map<string, string>();
    let ended = began;
    for await (const { outcome, time, topic, partition, offset } of worker.log()) {
      if (!outcome || time < began) continue;
      outcomes.set(`${topic} ${partition} ${offset}`, outcome);
      ended = time;
    }
    const count = (...names: string[]) => [...outcomes.values()].filter((name) => names.includes(name)).length;
    const applied = row === 'stored' ? count('updated') : count('created', 'updated', 'status-changed');
    assert.deepEqual({ applied, waiting: count('waiting') }, { applied: events - waiting, waiting });
    const ends = await scratch.admin.offsets(rig.outputs, 'latest');
    const seconds = (ended - began) / 1000;
    const outgoing = ends.reduce((sum, { offset }) => sum + offset, 0);
    return { events, seconds, perSecond: events / seconds, ...usage, outgoing };
  });
}
