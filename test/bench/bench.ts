import { writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { transformFileSync } from '@swc/core';
import kafkajs from 'kafkajs';
import { builtInTopologies } from '../../identity/topologies.ts';
import { createRig, type Rig } from '../../tools/load/rig.ts';
import { readGivenConfig } from '../../tools/load/scratch-config.ts';
import { interruption, Scratch } from '../../tools/load/scratch.ts';
import { connectRedis } from '../../core/redis.ts';
import { findDevServers } from '../services/dev-servers.ts';
import { checkout } from '../services/host.ts';
import { kafkaClient } from '../services/kafka-client.ts';
import { serviceNames, urlOf, type Service } from '../services/service.ts';
import { startService } from '../services/start.ts';
import { buildCheckout, buildCommit, handOver, programOf } from './builds.ts';
import type { Input } from './input.ts';
import type { Job } from './peers/jobs.ts';

export type Bench = Awaited<ReturnType<typeof openBench>>;
export type Contender = 'worker' | 'baseline';
/** The worker of this checkout, or that of the commit which it is measured against. */
export type Build = 'worker' | 'earlier';

/** The servers and the programs that every measurement uses. Call `close` when done. */
export async function openBench({
  config,
  against,
  nodeFlags,
}: {
  config?: string;
  against?: string;
  nodeFlags: string[];
}) {
  const signal = interruption();
  const given = await readGivenConfig(config, builtInTopologies);
  const dev = process.env.TEST_SERVERS === 'dev' ? findDevServers() : undefined;
  if (process.env.TEST_SERVERS && !dev) throw new Error('TEST_SERVERS must be unset, or dev after ./dev up');
  const earlier = against === undefined ? undefined : await buildCommit(against);
  const starting = Promise.all(dev ? [] : serviceNames.map((name) => startService(name)));
  const [services, build] = await Promise.all([starting, buildCheckout()]);
  const [brokers, database, redis] = serviceNames.map((name, index) =>
    dev ? urlOf(name, dev.ports[name]) : services[index]!.url,
  ) as [string, string, string];
  const setting = { servers: { brokers, database, redis }, config: given.config, signal };

  /** The broker stamps each outgoing event as it appends it, which with one broker is when it acknowledges it. */
  async function stampOnAppend(topics: string[]) {
    const admin = kafkaClient(brokers).admin();
    const configEntries = [{ name: 'message.timestamp.type', value: 'LogAppendTime' }];
    const resources = topics.map((name) => ({ type: kafkajs.ConfigResourceTypes.TOPIC, name, configEntries }));
    await admin.connect();
    await admin.alterConfigs({ validateOnly: false, resources }).finally(() => admin.disconnect());
  }

  async function emptyRedis() {
    const client = await connectRedis(redis, 30_000);
    await client.flushall().finally(() => client.disconnect());
  }

  /** The same settings for a job's topology, which must import the build that runs it. */
  async function configOf({ module, topics = {} }: Pick<Job, 'module' | 'topics'>) {
    const name = `job-${basename(module, '.ts')}.js`;
    const source = transformFileSync(join(checkout, module), { jsc: { target: 'esnext' } }).code;
    for (const folder of earlier ? [build, earlier] : [build])
      writeFileSync(join(folder, name), source.replace(/'(@pin\/stream|[./]+index.ts)'/, "'./index.js'"));
    const { topics: _topics, topologies, ...shared } = given.document;
    const { batch, concurrency, buffer } = topologies?.['talent-sync'] ?? {};
    const write = (own: object) => {
      writeFileSync(
        join(build, 'job.json'),
        JSON.stringify({ ...shared, module: `./${name}`, topics, topologies: own }),
      );
      return readGivenConfig(join(build, 'job.json'), []);
    };
    const [topology] = (await write({})).config.topologies;
    return write({ [topology!.name]: { batch, concurrency, buffer } });
  }

  return {
    given,
    config: given.config,
    sharedServers: Boolean(dev),
    programs: {
      worker: [...nodeFlags, programOf(build), 'run'],
      earlier: earlier ? [programOf(earlier), 'run'] : [],
      baseline: [join(checkout, 'test/bench/baseline/main.ts')],
    },
    withScratch: <Result>(work: (scratch: Scratch) => Promise<Result>) => Scratch.use(setting, work),

    /** An empty database, new groups and new output topics, with nothing left to flush from an earlier run. */
    withRig<Result>(input: Input | undefined, work: (rig: Rig) => Promise<Result>, by?: Build): Promise<Result> {
      return Scratch.use(setting, async (scratch) => {
        const rig = await createRig(scratch, given, {}, input?.topics);
        if (by === 'earlier') await handOver(rig, build, earlier!);
        await stampOnAppend(rig.outputs);
        if (!dev) await Promise.all([emptyRedis(), rig.database.query('CHECKPOINT')]);
        return work(rig);
      });
    },

    withPeerRig: <Result>(job: Pick<Job, 'module' | 'topics'>, work: (rig: Rig) => Promise<Result>, by?: Build) =>
      Scratch.use(setting, async (scratch) => {
        const rig = await createRig(scratch, await configOf(job));
        if (by === 'earlier') await handOver(rig, build, earlier!);
        return work(rig);
      }),

    close: () => Promise.all(services.map((service: Service) => service.remove())),
  };
}
