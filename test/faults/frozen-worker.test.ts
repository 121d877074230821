import { closeGate, holdSession, WORKER_SESSIONS } from '../support/locks.ts';
import { until } from '../support/until.ts';
import { linesOf, QUICK_EXPIRY, runningScene } from '../support/scene.ts';

// The statement timeout is out of the way, so that only the expiry under test can free a lock.
const config = { ...QUICK_EXPIRY, postgres: { idleTransactionTimeout: '2s', statementTimeout: '10m' } };

/** A successor does all the work while `frozen` sleeps. Then `frozen` wakes, with old work in hand, and must spoil nothing. */
async function takeOverThenThaw(scene, frozen) {
  const successor = scene.startWorker();
  await scene.send(2);
  await scene.expectAppliedOnce();

  const [reached, joins] = [await scene.committed(), linesOf(frozen, 'Joined the group').length];
  frozen.signal('SIGCONT');
  const seen = [];
  await until('it to join again', async () => {
    seen.push(await scene.committed());
    return linesOf(frozen, 'Joined the group').length > joins;
  });
  expect(seen).toEqual(seen.map(() => reached));

  expect(await successor.stop()).toMatchObject({ code: 0 });
  await scene.send();
  await scene.expectAppliedOnce();
  return successor;
}

test.each(['before the commit', 'in the commit', 'after the send'])(
  'G2, G10: the owner of the relay, frozen %s and past its session, stops nobody and doubles nothing',
  async (moment) => {
    const { scene, worker } = await runningScene({ config });
    const gate = await closeGate(scene.db, moment);
    await scene.send(2);
    await gate.reached();
    worker.signal('SIGSTOP');
    await gate.open();
    expect(await scene.db.count("pin_stream.relay_lease WHERE expires_at > 'epoch'")).toBe(1);
    await takeOverThenThaw(scene, worker);
  },
);

test('G2: a worker frozen halfway through reading the rows that it has locked loses its session', async () => {
  const { scene, worker } = await runningScene({ users: 1, config });
  // The worker waits for this row, and is then sent more of it than the sockets can hold.
  const writer = await holdSession(scene.db);
  await writer.query(`BEGIN; UPDATE identity.users SET middle_name = repeat('x', 20000000)`);
  await scene.send();
  await until('the worker to wait', () => scene.db.count(`${WORKER_SESSIONS} AND wait_event_type = 'Lock'`));
  worker.signal('SIGSTOP');
  await writer.query('COMMIT');
  await until('the session to stall', () => scene.db.count(`${WORKER_SESSIONS} AND wait_event = 'ClientWrite'`));

  const successor = await takeOverThenThaw(scene, worker);
  expect(linesOf(successor, "ended a frozen worker's database sessions")).not.toHaveLength(0);
});
