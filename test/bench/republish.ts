// `node test/bench/republish.ts [USERS]`, on the Kafka and Postgres that the environment names: `republish users --all`
// fills an empty gateway, while Talent blocks a user every second.
import assert from 'node:assert/strict';
import { availableParallelism, loadavg } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { wholeNumber } from '../../cli/arguments.ts';
import { printJson } from '../../cli/output.ts';
import { fillUsers } from '../identity/fill.ts';
import { startService } from '../services/start.ts';
import { startCli } from '../support/cli.ts';
import { createDeployment } from '../support/deployment.ts';
import { userBlocked } from '../support/events.ts';
import { until } from '../support/until.ts';
import { peakMegabytes } from './usage.ts';

const users = wholeNumber(1000, 9_999_999)(process.argv[2] ?? '1000000');
const server = await startService('redis');
const redis = new Redis(server.url);
const config = { topologies: { 'gateway-users': { enabled: true } } };
const deployment = await createDeployment({ config, redis: server.url });

async function timeBlock(id: string): Promise<number> {
  await redis.set(`gateway:introspection:${id}`, 'live');
  const sentAt = performance.now();
  await deployment.produce([userBlocked({ Id: id, Version: 2 })]);
  await until('the token to end', async () => !(await redis.exists(`gateway:introspection:${id}`)), { interval: 20 });
  return Math.round(performance.now() - sentAt);
}

try {
  assert.equal((await deployment.cli(['migrate'])).code, 0);
  await fillUsers(deployment.db, users);
  const worker = deployment.startWorker(['--log-level', 'warn']);
  const targets = await deployment.db.rows(
    `SELECT id FROM identity.users WHERE status = 'Active' ORDER BY random() LIMIT 5000`,
  );
  const nextBlock = () => timeBlock(targets.pop().id);
  await nextBlock();
  const idle = [];
  while (idle.length < 10) idle.push(await nextBlock());

  const startedAt = performance.now();
  const run = startCli(['republish', 'users', '--all', '--yes', '--config', deployment.configFile], {
    env: deployment.env,
  });
  const [blocks, loads, peaks] = [[], [], {}] as [number[], number[], Record<string, number>];
  while (run.isRunning()) {
    blocks.push(await nextBlock());
    loads.push(loadavg()[0]);
    const peak = Math.round(peakMegabytes(run.pid));
    if (peak) peaks[`${Math.min(100, Math.ceil((await redis.dbsize()) / (users / 10)) * 10)}%`] = peak;
    await sleep(1000);
  }
  assert.equal((await run.exited).code, 0, run.output.stderr);
  await deployment.settled();
  const seconds = Math.round((performance.now() - startedAt) / 1000);

  let agreeing = 0;
  const page = 'SELECT id, status, version FROM identity.users WHERE id > $1 ORDER BY id LIMIT 10000';
  for (
    let rows = [{ id: '0'.repeat(32) }] as any[];
    (rows = await deployment.db.rows(page, [rows.at(-1).id])).length;
  ) {
    const copies = await redis
      .pipeline(rows.map(({ id }) => ['hmget', `gateway:user:${id}`, 'status', 'version']))
      .exec();
    agreeing += rows.filter(
      ({ status, version }, index) => String(copies![index][1]) === `${status},${version}`,
    ).length;
  }
  const spread = (values: number[]) => {
    const at = (share: number) => values.toSorted((a, b) => a - b)[Math.ceil(values.length * share) - 1];
    return { count: values.length, median: at(0.5), p99: at(0.99), most: at(1) };
  };
  printJson({
    users,
    agreeing,
    seconds,
    blockMs: { ...spread(blocks), over2s: blocks.filter((ms) => ms > 2000).length },
    idleBlockMs: spread(idle),
    commandPeakMegabytes: peaks,
    workerPeakMegabytes: Math.round(peakMegabytes(worker.pid)),
    load: { ...spread(loads), cores: availableParallelism() },
  });
  assert.equal(agreeing, users);
  assert.ok(Math.max(...blocks) <= 2000, 'A block took over 2 s');
} finally {
  redis.disconnect();
  await deployment.close();
  await server.remove();
}
