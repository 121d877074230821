import { until } from '../support/until.ts';
import { afterTest, type Scene } from './scene.ts';

/** A batch writes the outbox last, and a deferred trigger runs once the server has been told to commit. */
const TRIGGERS = {
  'before the commit': 'TRIGGER gate AFTER INSERT ON pin_stream.outbox_bundles',
  'in the commit': 'CONSTRAINT TRIGGER gate AFTER INSERT ON pin_stream.outbox_bundles INITIALLY DEFERRED FOR EACH ROW',
  'after the send': 'TRIGGER gate AFTER DELETE ON pin_stream.outbox_bundles',
};

/** The workers' sessions in the scene's database, as the tail of a query. */
export const WORKER_SESSIONS = `pg_stat_activity WHERE datname = current_database() AND application_name = 'pin-stream'`;

/** Stops every worker's transaction at an exact moment, from outside: a trigger waits for a lock that the test holds. */
export async function closeGate(scene: Scene, moment: keyof typeof TRIGGERS) {
  const keeper = await holdSession(scene);
  await keeper.query(`SELECT pg_advisory_lock(1);
    CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL; END';
    CREATE ${TRIGGERS[moment]} EXECUTE FUNCTION gate()`);
  const held = () => scene.db.count(`${WORKER_SESSIONS} AND wait_event = 'advisory'`);
  return {
    /** How many transactions stand at the gate. */
    held,
    reached: (count = 1) => until(`${count} transactions to stop ${moment}`, async () => (await held()) >= count),
    open: () => keeper.query('SELECT pg_advisory_unlock(1)'),
  };
}

/** A connection of the test's own, for holding locks. */
export async function holdSession(scene: Scene) {
  const session = await scene.db.pool.connect();
  afterTest(() => session.release(true));
  return session;
}
