import { randomUUID } from 'node:crypto';
import { TALENT_USERS, USERS } from '../../identity/topics.ts';
import { afterTest } from './after-test.ts';
import type { RunningCli } from './cli.ts';
import { createDeployment } from './deployment.ts';
import { newUser, tenantUpserted, userUpserted, type TestEvent } from './events.ts';
import { until } from './until.ts';

export type Scene = Awaited<ReturnType<typeof createScene>>;
type SceneOptions = Parameters<typeof createDeployment>[0] & { users?: number; talentSync?: object };

/** For tests that wait for a dead worker's turn to run out. A slow machine may rebalance more often, which is harmless. */
export const QUICK_EXPIRY = { kafka: { sessionTimeout: '2s' }, outbox: { lease: '1s' } };

export const linesOf = (worker: RunningCli, text: string) => worker.logs.filter(({ msg }) => msg?.includes(text));
export const countOutcomes = (worker: RunningCli, outcome: string) =>
  worker.logs.filter((line) => line.outcome === outcome).length;
export const total = (offsets: Record<number, number>) => Object.values(offsets).reduce((sum, each) => sum + each, 0);

/**
 * A deployment of the Talent sync, closed after the test, with one company whose users get numbered snapshots. Every
 * snapshot publishes one event that carries its number, so a loss, a doubling or a swap shows in Kafka.
 */
export async function createScene({ users: count = 12, talentSync, config, ...options }: SceneOptions = {}) {
  const topologies = { 'talent-sync': talentSync ?? {}, 'chessboard-scopes': { enabled: false } };
  const deployment = await createDeployment({ partitions: 3, config: { topologies, ...config }, ...options });
  afterTest(() => deployment.close());
  const { db, kafka } = deployment;
  const group = deployment.group('talent-sync');
  const input = deployment.topic(TALENT_USERS);
  const tenantId = randomUUID();
  const users = Array.from({ length: count }, () => newUser(tenantId));
  let version = 0;
  await deployment.produce([tenantUpserted({ Id: tenantId })]);

  const workers: RunningCli[] = [];
  function startWorker(...args: Parameters<typeof deployment.startWorker>) {
    workers.push(deployment.startWorker(...args));
    return workers.at(-1)!;
  }

  /** Adds what the workers last said to a wait that has failed. */
  function withLogs(error: Error): never {
    const tails = workers.map(
      (each) => `Worker ${each.isRunning() ? 'running' : 'ended'}:\n${each.output.stderr.slice(-3000)}`,
    );
    throw new Error([error.message, ...tails].join('\n'), { cause: error });
  }
  const settled = () => deployment.settled().catch(withLogs);

  /** The next `versions` snapshots of every user. `expectAppliedOnce` takes them for sent. */
  function next(versions = 1, fields = {}): TestEvent[] {
    return Array.from({ length: versions }, () => ++version).flatMap((Version) =>
      users.map((user) =>
        userUpserted({ ...user, Version, FullName: { FirstName: 'Анна', LastName: `v${Version}` }, ...fields }),
      ),
    );
  }

  /** Every user's row shows each snapshot applied once, and nothing was dead-lettered. */
  async function expectRows({ deadLetters = 0 } = {}) {
    const rows = await db.rows(`SELECT replica_version::int, version::int, last_name,
      (SELECT count(*)::int FROM identity.role_assignments WHERE user_id = users.id) AS assignments FROM identity.users`);
    const row = { replica_version: version, version, last_name: `v${version}`, assignments: 1 };
    expect(rows).toEqual(users.map(() => row));
    expect(await db.count('pin_stream.dead_letters')).toBe(deadLetters);
  }

  /** Every user's events first appear in order, each under one MessageId. Resolves to the number of repeats. */
  async function expectPublished() {
    const records = await deployment.read(USERS);
    const firsts = [...Map.groupBy(records, ({ headers }) => headers.MessageId).values()].map((copies) => {
      expect(new Set(copies.map(({ value }) => value)).size).toBe(1);
      return JSON.parse(copies[0]!.value!);
    });
    const byUser = Map.groupBy(firsts, (event) => event.UserId);
    const inOrder = Array.from({ length: version }, (_, index) => `${index + 1} v${index + 1}`);
    for (const { Id } of users) {
      expect(byUser.get(Id)?.map((event) => `${event.Version} ${event.FullName.LastName}`)).toEqual(inOrder);
    }
    return records.length - firsts.length;
  }

  return {
    ...deployment,
    tenantId,
    users,
    input,
    startWorker,
    settled,
    next,
    expectRows,
    expectPublished,
    send: (versions?: number, fields?: object) => deployment.produce(next(versions, fields)),
    committed: () => kafka.committedOffsets(group, input),
    members: async () => (await kafka.admin.describeGroups([group])).groups[0]!.members.map(({ memberId }) => memberId),

    /** Starts a worker, and waits until it is in the group and the company exists. */
    async join(...args: Parameters<typeof deployment.startWorker>) {
      const worker = startWorker(...args);
      await worker.waitForLog('Joined the group');
      await until('the company', () => db.count('identity.companies')).catch(withLogs);
      return worker;
    },

    /** Waits for the workers to settle, then checks rows and events. Resolves to the number of repeats in Kafka. */
    async expectAppliedOnce(expected?: { deadLetters: number }) {
      await settled();
      await expectRows(expected);
      return expectPublished();
    },
  };
}

/** A scene whose one worker has created the users, and is idle. */
export async function runningScene(options?: SceneOptions) {
  const scene = await createScene(options);
  const worker = await scene.join();
  await scene.send();
  await scene.settled();
  return { scene, worker };
}

/** The worker is alive, still a member, and has been through no rebalance. */
export async function expectUndisturbed(scene: Scene, worker: RunningCli): Promise<void> {
  expect(worker.isRunning()).toBe(true);
  expect(await scene.members()).toHaveLength(1);
  expect(linesOf(worker, 'Joined the group')).toHaveLength(1);
}
