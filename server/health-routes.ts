import type { FastifyInstance } from 'fastify';
import type { Settings } from '../topology/config/schema.ts';
import { topologyNeedingRedis } from '../runtime/engine.ts';
import type { Worker } from '../runtime/worker.ts';
import type { Probes } from './telemetry/probes.ts';

/** A transaction has a dozen or so statements, and a slow server may take nearly the timeout over each. */
const STUCK_AFTER_TIMEOUTS = 20;

/** No dependency can hold a transaction up for this long, since each of its waits is timed out. */
function stuckAfter({ postgres, redis }: Settings): number {
  return postgres.connectTimeout + STUCK_AFTER_TIMEOUTS * Math.max(postgres.statementTimeout, redis.timeout);
}

export function healthRoutes(app: FastifyInstance, worker: Worker, { postgres, kafka, redis }: Probes): void {
  const { config, processor } = worker.engine;
  const redisIsSink = topologyNeedingRedis(config) !== undefined;

  app.get('/healthz', (_request, reply) => {
    const running = processor.longestAttempt();
    if (running <= stuckAfter(config.settings)) return { status: 'ok' };
    const message = `A batch has run for ${Math.round(running / 1000)} s, far beyond every timeout.`;
    return reply.code(503).send({ code: 'WORKER_STUCK', message });
  });

  app.get('/readyz', async (_request, reply) => {
    const [postgresProblem, kafkaProblem, redisOutage] = await Promise.all([postgres(), kafka(), redis?.()]);
    const redisProblem = redisOutage ?? worker.evictionProblem();
    const [positionProblem, outputProblem] = [worker.positionProblem(), worker.outputProblem()];
    const problems = [postgresProblem, kafkaProblem, redisIsSink && redisProblem, positionProblem, outputProblem];
    const ready = worker.phase === 'running' && !problems.some(Boolean);
    return reply.code(ready ? 200 : 503).send({
      ready,
      phase: worker.phase,
      postgres: postgresProblem ?? 'ok',
      kafka: kafkaProblem ?? 'ok',
      outputs: outputProblem ?? 'ok',
      positions: positionProblem ?? 'ok',
      redis: redis && (redisProblem ?? 'ok'),
    });
  });
}
