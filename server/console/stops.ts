import type { Worker } from '../../runtime/worker.ts';

/** Something that holds up a topology on this worker. */
export interface Stop {
  readonly name: string;
  readonly why: string;
  /** Seconds since it began, where that is known. */
  readonly age?: number;
}

/** All that holds up the topology of `worker.runners[index]`, whether or not this worker holds a partition of it. */
export function stopsOf(worker: Worker, index: number): Stop[] {
  const [runner, keeper] = [worker.runners[index]!, worker.keepers[index]!];
  const { source, halt, recovery, partitions } = keeper;
  const { name, pipelines } = runner.topology;
  const stops: Stop[] = [];
  const add = (name: string, why: string, since?: number) =>
    stops.push({ name, why, age: since && Math.max(0, Date.now() - since) / 1000 });

  if (worker.phase === 'stopping') add('Stopping', 'The worker is shutting down.');
  else if (worker.phase !== 'running' && partitions.store.name === 'Postgres')
    add('Not started', `The worker is ${worker.phase}.`);

  const pause = worker.pauseWatch.pauses.find(({ topology }) => topology === name);
  if (pause) add('Paused', pause.reason ?? 'The operator gave no reason.', pause.since.getTime());
  if (runner.tuning.paused) add('Paused', "This worker's config has paused: true.");

  const [kafkaProblem, positionProblem] = [source.problem(), worker.positionProblemOf(keeper)];
  if (source.waitsToJoinSince && !halt)
    add('Waits to rejoin', kafkaProblem ?? 'It has no place in its group.', source.waitsToJoinSince);
  else if (kafkaProblem && worker.phase === 'running') add('Kafka fails', kafkaProblem);
  if (positionProblem)
    add(worker.isHalted(keeper) ? 'Halted' : recovery ? 'Recovering' : 'Not reading', positionProblem);
  const eviction = worker.evictions.get(name)?.problem;
  if (eviction) add('May lose keys', eviction);

  for (const hold of pipelines.map((pipeline) => runner.gate.holdOfPipeline(pipeline)))
    if (hold?.reason === 'outbox') add('Outbox full', hold.text);
  for (const { reason, text } of runner.holds())
    if (reason === 'outage' || reason === 'order') add(reason === 'outage' ? 'Failing' : 'Waits its turn', text);
  return stops;
}
