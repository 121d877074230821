import { setTimeout as sleep } from 'node:timers/promises';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { hash, Random } from '../../identity/samples/random.ts';
import { checkout } from '../services/host.ts';
import { serviceNames, type Service, type ServiceName } from '../services/service.ts';
import { startService } from '../services/start.ts';
import { createDeployment, type Deployment } from '../support/deployment.ts';
import { Crew } from './crew.ts';
import { addHolders, addPinUsers, watchWrites } from './database.ts';
import { isRestore, type Fault } from './faults.ts';
import { Feeder } from './feeder.ts';
import type { History, Message } from './history.ts';
import { observe } from './observe.ts';
import { Operator } from './operator.ts';
import { setOvertakenAside } from './overtaken.ts';
import { whileProgressing } from './progress.ts';
import { modelEffects } from './reference/model.ts';
import { replayedEffects } from './reference/replay.ts';
import { olderVersion, runRollout } from './rollout.ts';
import { runStorm } from './storm.ts';
import { planStream, type Stream } from './stream.ts';
import { readingsOf } from './topologies.ts';
import { ticks } from './workloads/counters.ts';
import { transfers } from './workloads/transfers.ts';

export interface ChaosOptions {
  seed: number;
  /** The least amounts. */
  events: number;
  faults: number;
  minutes: number;
  /** In seconds: the session, the relay's lease, and every timeout of a worker. */
  patience: number;
  talentBlocks?: boolean;
  /** Breaks the workers on purpose. */
  withoutComparison?: boolean;
  /** The command line's script in an older version. A rollout from it takes the storm's place. */
  upgradeFrom?: string;
  reference: 'model' | 'replay';
  log: (line: string) => void;
}

type Servers = Record<ServiceName, Service>;

/** Of the events. */
const sharesOf = ({ upgradeFrom }: ChaosOptions) =>
  upgradeFrom ? { identity: 1, ticks: 0, transfers: 0 } : { identity: 0.4, ticks: 0.4, transfers: 0.2 };
/** Idle workers compare their positions once a second. */
const NOTICE_MS = 2000;

function configFor(maxEvents: number, options: ChaosOptions) {
  const patience = `${options.patience}s`;
  // Waiting events are retried under the faults, and none expires: that would make the result depend on timing.
  const topology = { enabled: true, batch: { maxEvents }, waitDelays: ['2s', '1d'] };
  return {
    module: join(checkout, 'test/chaos/workloads/index.ts'),
    kafka: { sessionTimeout: patience, requestTimeout: patience },
    postgres: { connectTimeout: patience, statementTimeout: patience, idleTransactionTimeout: patience },
    redis: { timeout: '500ms' },
    outbox: { lease: patience },
    retry: { min: '50ms', max: '400ms' },
    shutdownTimeout: `${options.patience * 2.5}s`,
    topologies: Object.fromEntries(readingsOf(options).map(([, name]) => [name, topology])),
  };
}

/** One whole run, on servers of its own. */
export async function runChaos(options: ChaosOptions) {
  // `pg_dump` must be as new as the server.
  const starts = serviceNames.map((name) => startService(name, name === 'postgres' ? 'native' : undefined));
  let deployment: Deployment | undefined;
  try {
    const [[kafka, postgres, redis], stream] = await Promise.all([
      Promise.all(starts),
      // Once Kafka is under way, planning costs no wall time.
      starts[1]!.then(() => planStream(options.seed, Math.ceil(options.events * sharesOf(options).identity))),
    ]);
    const servers = { kafka, postgres, redis } as Servers;
    // A small stream gets small batches, so that it too keeps the workers busy.
    const maxEvents = Math.max(5, Math.min(500, Math.ceil(options.events / 250)));
    deployment = await createDeployment({
      brokers: servers.kafka.url,
      postgres: servers.postgres.url,
      redis: servers.redis.url,
      config: configFor(maxEvents, options),
    });
    options.log('the servers are up');
    return await runOn(deployment, servers, stream, { ...options, topUp: maxEvents * 6 });
  } finally {
    // A server may be down, if starting it again is what failed.
    await deployment?.close({ keepTopics: true }).catch(() => {});
    await Promise.allSettled(starts.map(async (start) => (await start).remove()));
  }
}

async function runOn(
  deployment: Deployment,
  servers: Servers,
  stream: Stream,
  options: ChaosOptions & { topUp: number },
) {
  const { db } = deployment;
  const { seed, events, log } = options;
  const breaker = pathToFileURL(join(checkout, 'test/chaos/without-comparison.ts')).href;
  const crew = new Crew(deployment, options.withoutComparison ? { NODE_OPTIONS: `--import=${breaker}` } : {});
  const operator = new Operator(seed, crew, db);
  const older = options.upgradeFrom ? olderVersion(deployment, options.upgradeFrom) : undefined;
  await Promise.all([deployment.produce(stream.founding), crew.start(older)]);
  await whileProgressing(db, 'the founding companies', () => deployment.settled(0));
  await addHolders(db, stream.holders);
  await addPinUsers(db, operator.userIds);
  await watchWrites(db);

  const [faults, deleted] = [[] as Fault[], [] as Message[]];
  const shares = sharesOf(options);
  const feeder = new Feeder(deployment, [
    { planned: Math.ceil(events * shares.identity), records: stream.rest },
    { planned: Math.ceil(events * shares.ticks), records: ticks(new Random(hash(seed, 205))) },
    { planned: Math.ceil(events * shares.transfers), records: transfers(new Random(hash(seed, 206))) },
  ]);
  const onStrike = (round: Fault[]) => {
    faults.push(...round);
    log(round.join(' + '));
  };
  let stall: string | undefined;
  try {
    const scene = { ...servers, deployment, crew, feeder, deleted, patience: options.patience * 1000 };
    const storm = { ...options, scene, operator, onStrike };
    await (older ? runRollout(storm, older) : runStorm(storm));
    log('every fault has healed');
    await settle(deployment, crew);
  } catch (error) {
    stall = [(error as Error).message, ...crew.lastErrors()].join('\n');
  }
  log('stopping the workers');
  await crew.dismiss();

  log('reading the servers');
  const observed = await observe(deployment, deleted, operator, readingsOf(options));
  const expected =
    options.reference === 'model'
      ? modelEffects(observed.input, stream.holders)
      : await replayedEffects(observed.input, stream, servers.postgres.url);
  const restores = faults.filter(isRestore).length;
  const history: History = { ...observed, expected, restores, holders: stream.holders, stall, exits: crew.exits };
  return { history: options.talentBlocks ? setOvertakenAside(history) : history, faults };
}

/** Takes the workers at their word: they are done once they have been ready with no lag for long enough to notice a loss. */
function settle(deployment: Deployment, crew: Crew) {
  const look = async () => {
    await crew.allReady();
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
