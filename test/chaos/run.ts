import { serviceNames, type Service, type ServiceName } from '../services/service.ts';
import { startService } from '../services/start.ts';
import { createDeployment, type Deployment } from '../support/deployment.ts';
import { Crew } from './crew.ts';
import { addHolders, watchDlqRows } from './database.ts';
import { PATIENCE, type Fault } from './faults.ts';
import { Feeder } from './feeder.ts';
import type { History } from './history.ts';
import { observe } from './observe.ts';
import { modelEffects } from './reference/model.ts';
import { replayedEffects } from './reference/replay.ts';
import { runStorm, STALL_TIMEOUT } from './storm.ts';
import { planStream, type Stream } from './stream.ts';

export interface ChaosOptions {
  seed: number;
  /** The least amounts. */
  events: number;
  faults: number;
  minutes: number;
  /** The script that the workers run. */
  cli: string;
  reference: 'model' | 'replay';
  log(line: string): void;
}

type Servers = Record<ServiceName, Service>;

function shortDelays(maxEvents: number) {
  const patience = `${PATIENCE}ms`;
  // Waiting events are retried under the faults, and none expires: that would make the result depend on timing.
  const topology = { batch: { maxEvents }, waitDelays: ['2s', '1d'] };
  return {
    kafka: { sessionTimeout: patience, requestTimeout: patience },
    postgres: { connectTimeout: patience, statementTimeout: patience, idleTransactionTimeout: patience },
    redis: { timeout: '500ms' },
    outbox: { lease: patience },
    retry: { min: '50ms', max: '400ms' },
    shutdownTimeout: '5s',
    topologies: { 'talent-sync': topology, 'chessboard-scopes': topology },
  };
}

/** One whole run, on servers of its own. */
export async function runChaos(options: ChaosOptions) {
  const starts = serviceNames.map((name) => startService(name));
  let deployment: Deployment | undefined;
  try {
    const [[kafka, postgres, redis], stream] = await Promise.all([
      Promise.all(starts),
      // Once Kafka is under way, planning costs no wall time.
      starts[1]!.then(() => planStream(options.seed, options.events)),
    ]);
    const servers = { kafka, postgres, redis } as Servers;
    // A small stream gets small batches, so that it too keeps the workers busy.
    const maxEvents = Math.max(5, Math.min(500, Math.ceil(options.events / 250)));
    deployment = await createDeployment({
      brokers: servers.kafka.url,
      postgres: servers.postgres.url,
      redis: servers.redis.url,
      config: shortDelays(maxEvents),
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
  const crew = new Crew(deployment, options.cli);
  await deployment.produce(stream.founding);
  await crew.started();
  await deployment.settled(STALL_TIMEOUT);
  await addHolders(db, stream.holders);
  await watchDlqRows(db);

  const faults: Fault[] = [];
  const feeder = new Feeder(deployment, stream.rest);
  const onStrike = (round: Fault[]) => {
    faults.push(...round);
    options.log(round.join(' + '));
  };
  let stall = await runStorm({ ...options, deployment, feeder, scene: { ...servers, db, crew }, onStrike });
  options.log('every fault has healed');
  stall ??= await deployment.settled(STALL_TIMEOUT + feeder.asked).then(
    () => undefined,
    (error: Error) => error.message,
  );
  stall &&= [stall, ...crew.lastErrors()].join('\n');
  options.log('stopping the workers');
  await crew.dismiss();

  options.log('reading Kafka and Postgres');
  const observed = await observe(deployment);
  const expected =
    options.reference === 'model'
      ? modelEffects(observed.input, stream.holders)
      : await replayedEffects(observed.input, stream, servers.postgres.url);
  const history: History = { ...observed, expected, stall, exits: crew.exits };
  return { history, faults, stream, outcomes: crew.outcomes };
}
