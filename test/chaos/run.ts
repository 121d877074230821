import { setTimeout as sleep } from 'node:timers/promises';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { hash, Random } from '../../identity/samples/random.ts';
import { builtInTopologies } from '../../identity/topologies.ts';
import { checkout } from '../services/host.ts';
import { serviceNames, type Service, type ServiceName } from '../services/service.ts';
import { startService } from '../services/start.ts';
import { createDeployment, type Deployment } from '../support/deployment.ts';
import { Crew } from './crew.ts';
import { addHolders, watchWrites } from './database.ts';
import type { Fault } from './faults.ts';
import { Feeder } from './feeder.ts';
import type { History, Message, Sent } from './history.ts';
import { observe, withoutContested } from './observe.ts';
import { OPEN_LETTERS, startOnCall } from './on-call.ts';
import { Operator } from './operator.ts';
import { startOtherProgram } from './other-program.ts';
import { setOvertakenAside } from './overtaken.ts';
import { whileProgressing } from './progress.ts';
import { modelEffects } from './reference/model.ts';
import { replayedEffects } from './reference/replay.ts';
import { Restores } from './restores.ts';
import { runStorm } from './storm.ts';
import { planStream, type Stream } from './stream.ts';
import { REMADE_TICKS, ticks, TICKS } from './workloads/counters.ts';
import { entries } from './workloads/journal.ts';
import { SAMPLES } from './workloads/meter.ts';
import { orders } from './workloads/orders.ts';
import { startWorkloadService, type WorkloadService } from './workloads/service.ts';
import { sales, takings } from './workloads/store.ts';
import { transfers } from './workloads/transfers.ts';

export interface ChaosOptions {
  seed: number;
  /** The least amounts. */
  events: number;
  faults: number;
  minutes: number;
  /** In seconds: the session, the relay's lease, and every timeout of a worker. */
  patience: number;
  /** Breaks the workers on purpose. */
  withoutComparison?: boolean;
  reference: 'model' | 'replay';
  log: (line: string) => void;
}

type Servers = Record<ServiceName, Service>;

/** Of the events. */
const SHARES = {
  identity: 0.2,
  ticks: 0.3,
  takings: 0.08,
  sales: 0.08,
  remadeTicks: 0.02,
  transfers: 0.2,
  entries: 0.08,
  orders: 0.04,
};
/** Idle workers compare their positions once a second. */
const NOTICE_MS = 2000;

/** The defaults, but for what runs, and for how soon a failure is noticed and tried again. */
function configFor(options: ChaosOptions) {
  const patience = `${options.patience}s`;
  return {
    module: join(checkout, 'test/chaos/workloads/index.ts'),
    // With a module, the built-in ones run only where they are enabled.
    topologies: Object.fromEntries(builtInTopologies.map(({ name }) => [name, { enabled: true }])),
    kafka: { sessionTimeout: patience, requestTimeout: patience },
    postgres: { connectTimeout: patience, statementTimeout: patience, idleTransactionTimeout: patience },
    outbox: { lease: patience },
    retry: { min: '50ms', max: '400ms' },
  };
}

/** One whole run, on servers of its own. */
export async function runChaos(options: ChaosOptions) {
  // `pg_dump` must be as new as the server.
  const starts = serviceNames.map((name) => startService(name, name === 'postgres' ? 'native' : undefined));
  const service = await startWorkloadService();
  let deployment: Deployment | undefined;
  try {
    const [[kafka, postgres, redis], stream] = await Promise.all([
      Promise.all(starts),
      // Once Kafka is under way, planning costs no wall time.
      starts[1]!.then(() => planStream(options.seed, Math.ceil(options.events * SHARES.identity))),
    ]);
    const servers = { kafka, postgres, redis } as Servers;
    deployment = await createDeployment({
      brokers: servers.kafka.url,
      postgres: servers.postgres.url,
      redis: servers.redis.url,
      config: configFor(options),
    });
    options.log('the servers are up');
    return await runOn(deployment, { ...servers, service }, stream, options);
  } finally {
    service.stop();
    // A server may be down, if starting it again is what failed.
    await deployment?.close({ keepTopics: true }).catch(() => {});
    await Promise.allSettled(starts.map(async (start) => (await start).remove()));
  }
}

async function runOn(
  deployment: Deployment,
  servers: Servers & { service: WorkloadService },
  stream: Stream,
  options: ChaosOptions,
) {
  const { db, kafka } = deployment;
  const { seed, events, log } = options;
  const breaker = pathToFileURL(join(checkout, 'test/chaos/without-comparison.ts')).href;
  const crew = new Crew(deployment, {
    CHAOS_SERVICE: servers.service.url,
    ...(options.withoutComparison && { NODE_OPTIONS: `--import=${breaker}` }),
  });
  const restores = new Restores(deployment);
  const operator = new Operator(seed, stream.userIds, crew, deployment, restores);
  await Promise.all([deployment.produce(stream.founding), crew.start()]);
  await whileProgressing(db, 'the founding companies', () => deployment.settled(0));
  await addHolders(db, stream.holders);
  await watchWrites(db);

  const [faults, deleted, expiries] = [[] as Fault[], [] as Message[], [] as number[]];
  const supply = (share: number, records: Iterator<Sent>) => ({ planned: Math.ceil(events * share), records });
  const random = (salt: number) => new Random(hash(seed, salt));
  const feeder = new Feeder(deployment, [
    supply(SHARES.identity, stream.rest),
    supply(SHARES.ticks, ticks(random(205), TICKS)),
    supply(SHARES.transfers, transfers(random(206))),
    supply(SHARES.remadeTicks, ticks(random(208), REMADE_TICKS)),
    supply(SHARES.entries, entries(random(209))),
    supply(SHARES.orders, orders(random(210))),
    supply(SHARES.takings, takings(random(211))),
    supply(SHARES.sales, sales(random(212))),
  ]);
  const onStrike = (round: Fault[]) => {
    faults.push(...round);
    log(round.join(' + '));
  };
  const otherProgram = await startOtherProgram(seed, deployment, stream, restores);
  const onCall = startOnCall(deployment, crew, servers.service);
  let stall: string | undefined;
  try {
    const patience = options.patience * 1000;
    const scene = { ...servers, deployment, crew, feeder, restores, deleted, expiries, patience };
    await runStorm({ ...options, scene, operator, onStrike }).finally(() => otherProgram.stop());
    log('every fault has healed');
    await settle(deployment, crew);
  } catch (error) {
    stall = [(error as Error).message, ...crew.lastErrors()].join('\n');
  }
  restores.close();
  log('stopping the workers');
  await Promise.all([onCall.stop(), crew.dismiss()]);

  log('reading the servers');
  const observed = await observe(deployment, deleted);
  const reference =
    options.reference === 'model'
      ? modelEffects(observed.input, stream.holders)
      : await replayedEffects(observed.input, stream, servers.postgres.url);
  const ids = stream.contestedIds;
  const [actual, expected] = [withoutContested(observed.actual, ids), withoutContested(reference, ids)];
  const history: History = {
    ...observed,
    actual: actual.rest,
    expected: expected.rest,
    shared: await otherProgram.observe(),
    pin: { ids, changes: operator.changes, published: actual.published, users: actual.users, expected: expected.users },
    overtaken: { published: [], expected: [] },
    samples: {
      end: (await kafka.endOffsets(deployment.topic(SAMPLES)))[0] ?? 0,
      stored: new Set((await db.rows('TABLE samples')).map(({ at }) => at)),
      expiries,
      gaps: onCall.gaps,
    },
    restores: restores.windows,
    holders: stream.holders,
    stall,
    exits: crew.exits,
  };
  return { history: setOvertakenAside(history), faults };
}

/** Takes the workers at their word: they are done once they have been ready with no lag for long enough to notice a loss. */
function settle(deployment: Deployment, crew: Crew) {
  const look = async () => {
    await crew.allReady();
    for (const unfinished of [OPEN_LETTERS, 'pin_stream.timers'])
      if (await deployment.db.count(unfinished)) throw new Error(`There are rows in ${unfinished}`);
    await deployment.settled(0);
    await crew.allReady();
  };
  const staysSettled = async () => {
    await look();
    await sleep(NOTICE_MS);
    await look();
    return true;
  };
  return whileProgressing(deployment.db, 'the workers to be ready with no lag', staysSettled, 500);
}
