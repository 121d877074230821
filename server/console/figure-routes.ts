/** One route for each source of figures, so that a server that is down or frozen holds back only its own. */
import { hostname } from 'node:os';
import type { FastifyInstance } from 'fastify';
import type { Sql } from '../../core/database.ts';
import { describeError } from '../../core/describe-error.ts';
import { describeTopology } from '../../topology/description.ts';
import type { KafkaConnection } from '../../kafka/connection.ts';
import { groupStatuses, type GroupStatus } from '../../topology/status.ts';
import type { Worker } from '../../topology/worker.ts';
import { readBacklog } from '../../topology/backlog.ts';
import { sharedWithTimeout } from '../telemetry/shared-with-timeout.ts';
import { countFlows } from './flow.ts';

const ANSWER_LIMIT_MS = 4000;

export type Reading<Figures> = { readonly figures: Figures } | { readonly problem: string };
export type WorkerFigures = ReturnType<typeof workerFigures>;
export type BacklogFigures = Awaited<ReturnType<typeof backlogFigures>>;

export function figureRoutes(app: FastifyInstance, worker: Worker, kafka: KafkaConnection): void {
  const { config, database } = worker.engine;
  const flowOf = countFlows(worker.engine);
  const serve = <Figures>(name: string, read: () => Promise<Figures>) => {
    const ask = sharedWithTimeout(ANSWER_LIMIT_MS, read);
    app.get(`/console/api/${name}`, (): Promise<Reading<Figures>> =>
      ask().then(
        (figures) => ({ figures }),
        (error: unknown) => ({ problem: describeError(error) }),
      ),
    );
  };
  serve<WorkerFigures>('worker', async () => workerFigures(worker, flowOf));
  serve<GroupStatus[]>('groups', () => groupStatuses(kafka, config.topologies));
  serve<BacklogFigures>('backlog', () => backlogFigures(database));
}

function workerFigures({ phase, runners, relay }: Worker, flowOf: ReturnType<typeof countFlows>) {
  return {
    name: `${hostname()}, pid ${process.pid}`,
    startedAt: performance.timeOrigin,
    uptime: performance.now() / 1000,
    phase,
    relaying: relay.owner,
    topologies: runners.map((runner) => ({
      ...describeTopology(runner.topology),
      /** In the order of `pipelines`. */
      flows: runner.topology.pipelines.map(({ topology, pipeline }) => flowOf(topology, pipeline)),
      partitions: runner.status(),
    })),
  };
}

async function backlogFigures(sql: Sql) {
  const { deadLetters: letters, ...others } = await readBacklog(sql);
  return { ...others, letters };
}
