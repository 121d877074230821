// Two blocks behind a backlog of snapshots, each timed until the gateway's Redis has it. The first lies behind all of
// them when the worker starts, and is timed from its joining. The second is sent when half of them are done.
import assert from 'node:assert/strict';
import { pause } from '../../../core/backoff.ts';
import { connectRedis } from '../../../core/redis.ts';
import { newUser, userBlocked, userUpserted } from '../../support/events.ts';
import { generateEvents } from '../../support/samples.ts';
import { startConsumer } from '../backlog.ts';
import type { Bench } from '../bench.ts';
import { peakMegabytes, startCpuClock } from '../usage.ts';
import { openStage } from './stage.ts';

export const SNAPSHOTS = 300_000;
const ONLY_SNAPSHOTS = { creations: 40, updates: 60, statuses: 0 };
const POLL_MS = { redis: 10, lag: 400 };
const BLOCK_LIMIT_MS = 600_000;

export function runBlock(bench: Bench) {
  return bench.withScratch(async (scratch) => {
    const stage = await openStage(bench, scratch, { enabled: ['talent-blocks', 'gateway-users'] });
    const { rig, send, user: first } = stage;
    const redis = await connectRedis(scratch.servers.redis!, 30_000);
    scratch.defer("the gateway's keys", async () => {
      await rig.stopWorkers();
      const users = await rig.database.query<{ id: string }>('SELECT id FROM identity.users');
      await redis.unlink(users.map(({ id }) => `gateway:user:${id}`)).finally(() => redis.disconnect());
    });
    async function blocked({ Id }: { Id: string }): Promise<number> {
      const deadline = Date.now() + BLOCK_LIMIT_MS;
      while ((await redis.hget(`gateway:user:${Id}`, 'status')) !== 'Blocked') {
        assert(Date.now() < deadline, 'A block has not reached the gateway');
        await rig.checkAlive();
        await pause(POLL_MS.redis);
      }
      return Date.now();
    }

    const second = newUser(stage.tenantId);
    await send([userUpserted(second)]);
    await rig.settled();
    await rig.stopWorkers();
    await stage.sendRecords(generateEvents({ events: SNAPSHOTS, mix: ONLY_SNAPSHOTS }));
    await send([first, second].map((user) => userUpserted({ ...user, Version: 2 })));
    await send([userBlocked({ Id: first.Id, Version: 3 })]);

    const { consumer: worker, joinedAt } = await startConsumer(bench, rig, 'worker');
    const cpuClock = await startCpuClock(rig, worker.pid);
    const atStart = (await blocked(first)) - joinedAt;
    const { group } = rig.config.topologies.find(({ name }) => name === 'talent-sync')!;
    const lag = async () => (await scratch.admin.lag(group, [stage.usersTopic])).reduce((sum, { lag }) => sum + lag, 0);
    while ((await lag()) > SNAPSHOTS / 2) await rig.checkAlive().then(() => pause(POLL_MS.lag));
    const sentAt = Date.now();
    await send([userBlocked({ Id: second.Id, Version: 3 })]);
    const midway = (await blocked(second)) - sentAt;
    await rig.settled();
    const usage = { cpu: await cpuClock(), megabytes: peakMegabytes(worker.pid) };
    await rig.stopWorkers();

    let ended = joinedAt;
    for await (const { outcome, time, topology } of worker.log())
      if (outcome && topology === 'talent-sync') ended = time;
    const [state] = await rig.database.query(
      `SELECT (SELECT count(*) FROM identity.users WHERE status = 'Blocked' AND replica_version = 3)::int AS blocked,
         ((SELECT sum(replica_version) FROM identity.users) + (SELECT sum(replica_version) FROM identity.companies))::int AS applied`,
    );
    // Each event takes the next version of its row. Seven are those of the stage's company and the two users.
    assert.deepEqual(state, { blocked: 2, applied: SNAPSHOTS + 7 });
    const seconds = (ended - joinedAt) / 1000;
    const outgoing = (await scratch.admin.offsets(rig.outputs, 'latest')).reduce((sum, { offset }) => sum + offset, 0);
    const blockSeconds = [atStart / 1000, midway / 1000];
    return { events: SNAPSHOTS, seconds, perSecond: SNAPSHOTS / seconds, ...usage, outgoing, blockSeconds };
  });
}
