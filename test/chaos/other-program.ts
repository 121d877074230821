import { setTimeout as sleep } from 'node:timers/promises';
import { hash, Random } from '../../identity/samples/random.ts';
import type { ScratchDatabase } from '../support/database.ts';
import type { Deployment } from '../support/deployment.ts';
import { until } from '../support/until.ts';
import type { Shared } from './history.ts';
import type { Restores } from './restores.ts';
import type { Stream } from './stream.ts';
import { OTHERS, SHOPS, signCheck, wantsSign } from './workloads/store.ts';
import { ACCOUNT_KEYS, PAY_INTEREST } from './workloads/transfers.ts';

/** Between spells, so that a worker comes to expect no other writer. */
const LONGEST_QUIET_MS = 2500;
const LONGEST_SPELL = 40;
const KEYS_OF_A_SPELL = 3;
/** A transaction stays open this long, so that batches meet it. */
const HOLD_MS = 15;

/** More than a few events add, and less than the clock does meanwhile, since a recovery raises versions to the time. */
const VERSION_STEP = 10;
const raiseVersion = (table: string) => `WITH raised AS (
    UPDATE identity.${table} SET version = version + ${VERSION_STEP} WHERE id = $1 RETURNING id, version
  ) INSERT INTO raises (key, found, stored) SELECT id, version - ${VERSION_STEP}, version FROM raised`;

/** The given user and some others. Their rows do not change, and a block must find the sessions all the same. */
const SIGN_IN = `INSERT INTO identity.refresh_sessions (id, user_id, status)
  SELECT gen_random_uuid(), id, 'Active' FROM identity.users WHERE status IN ('Invited', 'Active')
  ORDER BY id <> $1, random() LIMIT 20 FOR SHARE SKIP LOCKED`;
const OUTLIVING_SESSIONS = `SELECT DISTINCT user_id FROM identity.refresh_sessions AS session JOIN identity.users ON users.id = user_id
  WHERE session.status = 'Active' AND users.status IN ('Blocked', 'Archived')`;

/** Runs the statements until one changes nothing. Resolves to whether all changed something. */
async function transact({ pool }: ScratchDatabase, statements: string[], key: string): Promise<boolean> {
  const client = await pool.connect();
  try {
    // It gives way before a deadlock would end a restore.
    await client.query(`BEGIN; SET LOCAL lock_timeout = '500ms'`);
    let isDone = true;
    for (const text of statements) isDone &&= (await client.query(text, [key])).rowCount! > 0;
    await sleep(HOLD_MS);
    await client.query('COMMIT');
    client.release();
    return isDone;
  } catch (error) {
    client.release(true);
    throw error;
  }
}

/** Writes the workers' rows, faults or not. Each of its jobs has spells on a few keys, of one write or of many. */
export async function startOtherProgram(seed: number, deployment: Deployment, stream: Stream, restores: Restores) {
  const { db } = deployment;
  const ending = new AbortController();
  const outlived = new Set<string>();
  await db.rows('CREATE TABLE raises (turn serial, key text, found float8, stored float8)');

  const checkSigns = (shops: string[]) =>
    until('Kafka to take a check', () => deployment.produce(shops.map(signCheck)).then(() => true), {
      timeout: 180_000,
    });
  await checkSigns(SHOPS);

  const attempt = (statements: string[], key: string) => transact(db, statements, key).catch(() => undefined);
  async function spoilSign(shop: string, random: Random) {
    const spoiled = await attempt(random.pick(wantsSign(shop) ? OTHERS.wantedSigns : OTHERS.unwantedSigns), shop);
    // A transaction that failed may have committed.
    if (spoiled !== false) await checkSigns([shop]);
  }
  // Identity's other writers stay stopped during a recovery.
  const inIdentity = (statement: string) => async (id: string) => restores.isUnderWay || attempt([statement], id);

  const jobs: [keys: string[], write: (key: string, random: Random) => Promise<unknown>][] = [
    [ACCOUNT_KEYS, (account) => attempt([PAY_INTEREST], account)],
    [SHOPS, (shop, random) => attempt(random.pick(OTHERS.tills), shop)],
    [SHOPS, (shop, random) => attempt(random.pick(OTHERS.tags), shop)],
    [SHOPS, spoilSign],
    [stream.userIds, inIdentity(SIGN_IN)],
    [stream.userIds, inIdentity(raiseVersion('users'))],
    [stream.companyIds, inIdentity(raiseVersion('companies'))],
  ];
  // In a short run, a restore's window may leave identity's jobs no other turn that lasts.
  await Promise.all(jobs.map(([keys, write]) => write(keys[0]!, new Random(seed))));
  const rest = (milliseconds: number) => sleep(milliseconds, true, { signal: ending.signal }).catch(() => false);
  const writing = jobs.map(async ([keys, write], index) => {
    const random = new Random(hash(seed, 220 + index));
    while (await rest(random.below(LONGEST_QUIET_MS))) {
      const few = Array.from({ length: KEYS_OF_A_SPELL }, () => random.pick(keys));
      let left = random.chance(0.5) ? 1 : random.below(LONGEST_SPELL);
      while (left-- > 0 && !ending.signal.aborted) await write(random.pick(few), random);
    }
  });
  // A user may be unblocked again, so the end of the run would not show every session that outlived a block.
  async function watchSessions() {
    while (await rest(200))
      for (const { user_id } of await db.rows(OUTLIVING_SESSIONS).catch(() => [])) outlived.add(user_id);
  }
  const running = Promise.all([...writing, watchSessions()]);
  // `stop` reports it.
  running.catch(() => {});

  return {
    async stop(): Promise<void> {
      ending.abort();
      await running;
    },
    /** What it and the workers have left. */
    async observe(): Promise<Shared> {
      for (const { user_id } of await db.rows(OUTLIVING_SESSIONS)) outlived.add(user_id);
      return {
        tills: await db.rows('TABLE tills'),
        tillMoves: await db.rows('TABLE till_moves'),
        shelves: await db.rows('TABLE shelves'),
        tagChanges: await db.rows('SELECT key, sold, price FROM tag_changes ORDER BY turn'),
        signs: await db.rows('TABLE signs'),
        raises: await db.rows('SELECT key, found, stored FROM raises ORDER BY turn'),
        versions: await db.rows(`SELECT id AS key, version::float8 FROM identity.users
          UNION ALL SELECT id, version FROM identity.companies`),
        revokedSessions: await db.count(`identity.refresh_sessions WHERE status = 'Revoked'`),
        outlived: [...outlived],
      };
    },
  };
}
