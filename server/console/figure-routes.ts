/** One route for each source of figures, so that a server that is down or frozen holds back only its own. */
import { hostname } from 'node:os';
import type { FastifyInstance } from 'fastify';
import type { Sql } from '../../core/postgres/database.ts';
import { describeError } from '../../core/describe-error.ts';
import { HttpError } from '../../core/errors.ts';
import type { KafkaConnection } from '../../kafka/client/connection.ts';
import { isRelayed } from '../../state/backlog.ts';
import { MAX_REASON_LENGTH } from '../../state/pauses.ts';
import { readBacklog } from '../../runtime/backlog.ts';
import { describeTopology } from '../../topology/description.ts';
import { groupStatuses, openGaps } from '../../runtime/status.ts';
import type { Worker } from '../../runtime/worker.ts';
import type { Probes } from '../telemetry/probes.ts';
import { sharedWithTimeout } from '../telemetry/shared-with-timeout.ts';
import { countFlows } from './flow.ts';
import { ANSWER_LIMIT_MS } from './requests.ts';
import { stopsOf } from './stops.ts';

export type WorkerFigures = ReturnType<typeof workerFigures>;
export type ServerProblems = Awaited<ReturnType<typeof serverProblems>>;
export type BacklogFigures = Awaited<ReturnType<typeof backlogFigures>>;

export function figureRoutes(app: FastifyInstance, worker: Worker, kafka: KafkaConnection, probes: Probes): void {
  const { config, database } = worker.engine;
  const flowOf = countFlows(worker.engine);
  const serve = (name: string, read: () => Promise<object>) => {
    const ask = sharedWithTimeout(ANSWER_LIMIT_MS, read);
    app.get(`/console/api/${name}`, () =>
      ask().catch((error: unknown) => Promise.reject(new HttpError(503, 'UNAVAILABLE', describeError(error)))),
    );
  };
  serve('worker', async () => workerFigures(worker, flowOf));
  serve('servers', () => serverProblems(probes));
  serve('groups', () => groupStatuses(kafka, config.topologies));
  // A Kafka that is known to fail must not hold back the gaps that are stored.
  serve('gaps', () => openGaps(worker.kafkaProblem() ? undefined : kafka, config.topologies, worker.engine));
  serve('backlog', () => database.transaction(backlogFigures));
}

function workerFigures(worker: Worker, flowOf: ReturnType<typeof countFlows>) {
  const { phase, runners, keepers, relay, pauseWatch } = worker;
  const relayProblems = [...relay.failures].map(([topic, cause]) => `${topic}: ${cause}`);
  return {
    name: `${hostname()}, pid ${process.pid}`,
    startedAt: performance.timeOrigin,
    uptime: performance.now() / 1000,
    phase,
    maxReasonLength: MAX_REASON_LENGTH,
    relaying: relay.owner,
    /** Why some of the outbox cannot be sent. */
    outputProblem: worker.outputProblem() ?? relayProblems[0],
    topologies: runners.map((runner, index) => {
      const { source } = keepers[index]!;
      return {
        ...describeTopology(runner.topology),
        /** In the order of `pipelines`. */
        flows: runner.topology.pipelines.map(({ topology, pipeline }) => flowOf(topology, pipeline)),
        partitions: runner.status(),
        stops: stopsOf(worker, index),
        pausedByOperator: pauseWatch.pauses.some(({ topology }) => topology === runner.topology.name),
        /** Waiting for a place in the group is no fault of Kafka's. */
        kafkaProblem: source.waitsToJoinSince || phase !== 'running' ? undefined : source.problem(),
      };
    }),
  };
}

/** By the name of a pipeline's sink. */
async function serverProblems({ postgres, redis }: Probes) {
  const [Postgres, Redis] = await Promise.all([postgres(), redis?.()]);
  return { Postgres, Redis };
}

async function backlogFigures(sql: Sql) {
  const { deadLetters: letters, ...others } = await readBacklog(sql);
  return { ...others, letters, relayed: await isRelayed(sql) };
}
