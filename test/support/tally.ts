import { join } from 'node:path';
import { checkout } from '../services/host.ts';
import { afterTest } from './after-test.ts';
import type { RunningCli } from './cli.ts';
import { createDeployment } from './deployment.ts';
import { eventBuilder } from './events.ts';
import { eventually } from './until.ts';

export const TALLY_IN = 'tally.in';
/** The `ADMIN_TOKEN` that `get` sends. */
export const TOKEN = 'tally';
const counted = eventBuilder(TALLY_IN, 'Counted');

export async function get(worker: RunningCli, path: string) {
  const { port } = await worker.waitForLog('http listening');
  const response = await fetch(`http://127.0.0.1:${port}${path}`, { headers: { authorization: `Bearer ${TOKEN}` } });
  return { status: response.status, text: await response.text() };
}

/** What the console says holds up the worker's first topology. */
export const stopsOf = async (worker: RunningCli) =>
  JSON.parse((await get(worker, '/console/api/worker')).text).topologies[0].stops;

export const ready = (worker: RunningCli) =>
  eventually(async () => expect(await get(worker, '/readyz')).toMatchObject({ status: 200 }));

/** A deployment of the tally topology on two partitions, closed after the test. */
export async function createTally(settings = {}, options = {}) {
  const module = join(checkout, 'test/faults/tally.fixture.ts');
  const deployment = await createDeployment({
    partitions: 2,
    config: { module, topologies: { tally: settings } },
    ...options,
  });
  afterTest(() => deployment.close());
  Object.assign(deployment.env, { ADMIN_TOKEN: TOKEN });
  const { db } = deployment;
  const totals = async () => Object.fromEntries((await db.rows('TABLE tallies')).map(({ id, total }) => [id, total]));
  return {
    ...deployment,
    input: deployment.topic(TALLY_IN),
    groupId: deployment.group('tally'),
    totals,
    /** Sends `count` records to each of the partitions. Those of partition 0 count as `p0`, and so on. */
    send: (count: number, partitions = [0, 1]) =>
      deployment.produce(
        partitions.flatMap((partition) =>
          Array.from({ length: count }, () => ({ ...counted({ Id: `p${partition}` }), partition })),
        ),
      ),
    /** Runs a worker until it is ready and has read everything. */
    async work() {
      const worker = deployment.startWorker();
      await ready(worker);
      await deployment.consumed();
      await worker.stop();
      return worker;
    },
    expectTotals: (expected: object) => eventually(async () => expect(await totals()).toEqual(expected)),
    /** The sum of all totals at each run of the topology's own recovery. */
    recoveries: async () => (await db.rows('TABLE recoveries')).map(({ total }) => total),
  };
}
