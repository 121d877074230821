import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { APPLICATION_NAME } from '../../core/database.ts';
import type { Random } from '../../identity/samples/random.ts';
import type { Service, ServiceName } from '../services/service.ts';
import type { RunningCli } from '../support/cli.ts';
import type { ScratchDatabase } from '../support/database.ts';
import type { Crew } from './crew.ts';

/** In milliseconds: the session, the relay's lease, and every timeout of a worker. */
export const PATIENCE = 2000;

export interface Scene extends Record<ServiceName, Service> {
  db: ScratchDatabase;
  crew: Crew;
  /** A worker that is busy now. */
  victim: RunningCli;
}

/** Strikes at once, and resolves when it has healed. `length` runs from 0 to 1. */
type Strike = (scene: Scene, length: number) => Promise<unknown>;

const outage =
  (name: ServiceName, end: 'stop' | 'kill'): Strike =>
  async ({ [name]: server }, length) => {
    await server[end]();
    await sleep(length * 500);
    await server.start();
  };

/** Some freezes outlast the workers' timeouts, and some do not. */
const freeze =
  (name: ServiceName): Strike =>
  async ({ [name]: server }, length) => {
    await server.freeze();
    await sleep(PATIENCE * (0.75 + length));
    await server.thaw();
  };

export const FAULTS = {
  'worker killed': ({ crew, victim }) => crew.replace(victim, 'SIGKILL'),
  'worker stopped': ({ crew, victim }) => crew.replace(victim, 'SIGTERM'),
  'worker frozen': ({ crew, victim }, length) => crew.freeze(victim, sleep(PATIENCE * (1.25 + length))),
  'postgres stopped': outage('postgres', 'stop'),
  'postgres killed': outage('postgres', 'kill'),
  'postgres frozen': freeze('postgres'),
  'postgres disconnected': ({ db }) =>
    db.rows('SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = $1', [APPLICATION_NAME]),
  async 'postgres read-only'({ db }, length) {
    const setReadOnly = async (value: string) => {
      await db.rows(`ALTER SYSTEM SET default_transaction_read_only = ${value}`);
      await db.rows('SELECT pg_reload_conf()');
    };
    await setReadOnly('on');
    await sleep(500 + length * 1000);
    await setReadOnly('off');
  },
  'kafka stopped': outage('kafka', 'stop'),
  'kafka killed': outage('kafka', 'kill'),
  'kafka frozen': freeze('kafka'),
  'redis stopped': outage('redis', 'stop'),
  'redis frozen': freeze('redis'),
  async 'redis flushed'({ redis }) {
    const client = new Redis(redis.url);
    await client.flushall().finally(() => client.disconnect());
  },
} satisfies Record<string, Strike>;

export type Fault = keyof typeof FAULTS;
export const targetOf = (fault: Fault) => fault.split(' ')[0] as ServiceName | 'worker';

const EXTRA_CARDS: Fault[] = [
  'worker killed',
  'worker killed',
  'worker killed',
  'worker frozen',
  'worker frozen',
  'worker stopped',
  'postgres disconnected',
];

/** Twenty faults: every kind, except that Kafka, which is slow to start, is either stopped or killed. */
function shuffledDeck(random: Random): Fault[] {
  const spared = random.pick(['kafka stopped', 'kafka killed']);
  const cards = [...(Object.keys(FAULTS) as Fault[]).filter((fault) => fault !== spared), ...EXTRA_CARDS];
  return Array.from({ length: cards.length }, () => cards.splice(random.below(cards.length), 1)[0]!);
}

/** Endless rounds of one to three faults that strike together, each at a target of its own. */
export function* rounds(random: Random): Generator<Fault[], never> {
  for (;;) {
    const deck = shuffledDeck(random);
    while (deck.length > 0) {
      const round: Fault[] = [];
      for (let size = random.pick([1, 2, 2, 3]); size > 0; size--) {
        const next = deck.findIndex((fault) => !round.map(targetOf).includes(targetOf(fault)));
        if (next >= 0) round.push(...deck.splice(next, 1));
      }
      yield round;
    }
  }
}
