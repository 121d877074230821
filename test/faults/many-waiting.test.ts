import { randomUUID } from 'node:crypto';
import { RECORD_COLUMN_NAMES } from '../../state/stored-record.ts';
import { createDatabase, type ScratchDatabase } from '../support/database.ts';
import { startEngine } from '../support/engine.ts';
import { newUser, tenantUpserted, userUpserted } from '../support/events.ts';
import { disconnected } from '../support/locks.ts';
import { stepped, type SteppedEngine } from '../support/stepped-engine.ts';

const CROWD = 100_000;
const config = { topologies: { 'talent-sync': { waitDelays: ['1h'] } } };
const usersOf = (tenantId: string, length: number) => Array.from({ length }, () => userUpserted(newUser(tenantId)));
let db: ScratchDatabase;

async function withWorker(work: (worker: SteppedEngine) => Promise<unknown>) {
  const worker = stepped(await startEngine({ db, config }));
  await work(worker).finally(() => worker.close());
}

/** How many rows and index entries of the waiting events Postgres read for `work`. */
async function waitingRowsRead(work: (worker: SteppedEngine) => Promise<unknown>) {
  const total = async () => {
    await disconnected(db);
    const [{ read }] = await db.rows(`SELECT (seq_tup_read + (
      SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE relid = waiting.relid
    ))::integer AS read FROM pg_stat_user_tables AS waiting WHERE relname = 'waiting'`);
    return read;
  };
  const before = await total();
  await withWorker(work);
  return (await total()) - before;
}

beforeAll(async () => {
  db = await createDatabase();
  await withWorker(async ({ batch, engine }) => {
    const sql = (text: string) => engine.database.longTransaction((session) => session.query(text));
    await sql('ALTER TABLE pin_stream.waiting SET (autovacuum_enabled = false); ANALYZE');
    await batch(usersOf(randomUUID(), 1));
    // Copies of that one, for other users of 200 other tenants.
    const same = `topology, pipeline, version, code, attempts, due_at, try_at, ${RECORD_COLUMN_NAMES}`;
    await sql(`INSERT INTO pin_stream.waiting (id, key, dependency, ${same})
      SELECT lpad(to_hex(n), 32, '0')::uuid, 'user ' || n, 'company:' || n % 200, ${same}
      FROM pin_stream.waiting, generate_series(2, ${CROWD}) AS n`);
  });
});
afterAll(() => db.drop());

test.each([
  ['from when none waited', 'SELECT'],
  ['that are fresh', 'ANALYZE pin_stream.waiting'],
])(
  'G5: 100,000 waiting events slow nobody, and a tenant frees only its own, with statistics %s',
  async (_, analyze) => {
    await db.rows(analyze);
    const [known, late] = [randomUUID(), randomUUID()];

    const forOthers = await waitingRowsRead(async ({ batch, drain }) => {
      await batch([tenantUpserted({ Id: known })]);
      expect(await batch(usersOf(known, 200))).toEqual(Array(200).fill('created'));
      await drain();
    });
    expect(forOthers).toBeLessThan(CROWD / 100);

    const forArrival = await waitingRowsRead(async ({ batch, drain, history }) => {
      const own = usersOf(late, 50);
      await batch(own);
      await batch([tenantUpserted({ Id: late })]);
      await drain();
      expect(own.map((user) => history(user).at(-1))).toEqual(Array(50).fill('created'));
    });
    expect(forArrival).toBeGreaterThan(50);
    expect(forArrival).toBeLessThan(CROWD / 20);

    const untouched = await waitingRowsRead(async ({ engine }) => {
      const [{ left }] = await engine.database.query<any>(
        'SELECT count(*)::integer AS left FROM pin_stream.waiting WHERE attempts = 0 AND try_at = due_at',
      );
      expect(left).toBe(CROWD);
    });
    // The measure does see a scan.
    expect(untouched).toBeGreaterThanOrEqual(CROWD);
    expect(await db.count('pin_stream.dead_letters')).toBe(0);
  },
);
