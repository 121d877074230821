/** @import { GroupStatus } from '../../../topology/status.ts' */
/** @import { PipelineDescription } from '../../../topology/description.ts' */
/** @import { WorkerFigures } from '../figure-routes.ts' */
/** @import { Flow } from '../flow.ts' */
/** @typedef {WorkerFigures['topologies'][number]} Topology */
/** @typedef {(count: keyof Flow) => string} Rate */
import { counted, el, number } from './dom.js';

/** @type {Record<string, keyof Flow>} The events that go no further than a stage. */
const STOPPED_AT = { dedupe: 'duplicate', versionGuard: 'stale', apply: 'waiting' };

const PAUSES = {
  config: 'the config says so',
  operator: 'an operator says so',
  outage: 'a server fails',
  outbox: 'the outbox is over its limit',
  recovery: 'the database was restored, or is another one; /readyz says more',
  buffer: 'its buffer is full, so fetching waits for the batches',
};

/** @type {(whose: 'worker' | 'group', what: string) => HTMLElement} */
const scope = (whose, what) =>
  el(`span.scope.${whose}`, `${what}: ${whose === 'group' ? 'whole group' : 'this worker'}`);

/**
 * @param {WorkerFigures} now
 * @param {WorkerFigures} before An earlier reading of the same process.
 * @param {readonly GroupStatus[]} groups
 */
export function topologyCards(now, before, groups) {
  const seconds = now.uptime - before.uptime;
  return now.topologies.map((topology, position) => {
    const group = groups.find((each) => each.topology === topology.name && !each.problem);
    const rows = topology.pipelines.flatMap((pipeline, index) => {
      const [flow, earlier] = [topology.flows[index], before.topologies[position]?.flows[index]];
      /** @type {Rate} */
      const rate = (count) =>
        flow && earlier && seconds > 0 ? `${number((flow[count] - earlier[count]) / seconds)}/s` : '…';
      return [picture(pipeline, topology.deadLetterTopic, rate), partitions(pipeline.topic, topology, group)];
    });
    const pauses = topology.partitions.flatMap(({ paused, cause }) =>
      paused ? `Paused (${paused}): ${(paused === 'outage' && cause) || PAUSES[paused]}` : [],
    );
    return el(
      'section.card',
      el(
        'h2',
        topology.name,
        el('span.note', `group ${topology.group}`, group && `, ${counted(group.workers ?? 0, 'worker')}`),
        scope('worker', 'rates, pauses'),
        scope(group ? 'group' : 'worker', 'lag'),
      ),
      ...rows,
      ...[...new Set(pauses)].map((text) => el('p.warning', text)),
    );
  });
}

/** @type {(pipeline: PipelineDescription, deadLetterTopic: string, rate: Rate) => HTMLElement} */
function picture({ topic, eventTypes, stages, sink, publishes }, deadLetterTopic, rate) {
  const source = el('.box.topic.source', el('code', topic), el('b', `${rate('read')} read`));
  source.title = eventTypes.join('\n');
  const steps = stages.map((stage) => {
    const count = STOPPED_AT[stage];
    return el('.box.stage', stage, count && el('small', `${rate(count)} ${count}`));
  });
  const dead = rate('deadLettered');
  const outputs = el(
    '.outputs',
    publishes.length > 0 &&
      el('.box.topic', el('div', ...publishes.map((name) => el('code', name))), el('b', `${rate('published')} out`)),
    el('.box.topic', el('code', deadLetterTopic), el(parseFloat(dead) > 0 ? 'b.bad' : 'b', `${dead} dead`)),
  );
  return el('.picture', ...[source, ...steps, el('.box.sink', sink)].flatMap((box) => [box, el('.arrow')]), outputs);
}

/** @type {(topic: string, topology: Topology, group: GroupStatus | undefined) => HTMLElement} */
function partitions(topic, topology, group) {
  const own = topology.partitions.filter((each) => each.topic === topic);
  const all = group?.partitions.filter((each) => each.topic === topic) ?? own;
  const cells = all
    .toSorted((a, b) => a.partition - b.partition)
    .map(({ partition, lag }) => {
      const held = own.find((each) => each.partition === partition);
      const state = held ? (held.paused ? 'paused' : 'running') : 'elsewhere';
      const words = { paused: `paused: ${held?.paused}`, running: 'running', elsewhere: 'not held here' }[state];
      const figure = `lag ${lag === undefined ? '?' : number(lag)}`;
      return el(`li.${state}`, el('small', `#${partition}`), el('b', figure), el('small', words));
    });
  return el('ul.partitions', ...(cells.length > 0 ? cells : [el('li.elsewhere', 'No partition is held here')]));
}
