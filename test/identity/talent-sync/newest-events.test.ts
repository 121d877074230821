import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { NewestEvents } from '../../../identity/talent-sync/newest-events.ts';
import { startEngine } from '../../support/engine.ts';
import { EVENT_TIME, tenantBlocked, tenantUpserted } from '../../support/events.ts';
import { eventually } from '../../support/until.ts';

test('a table that is slow to scan is scanned once, and the time still follows new events', async () => {
  const running = await startEngine();
  const { engine } = running;
  try {
    let scans = 0;
    const newest = new NewestEvents({
      async query(text, values) {
        if (!values) await sleep(900, scans++);
        return engine.database.query(text, values);
      },
    });
    const Id = randomUUID();
    await running.send([tenantUpserted({ Id })]);
    await eventually(async () => expect([...(await newest.read())]).toEqual([['Tenant', Date.parse(EVENT_TIME)]]));

    engine.processor.reports$.subscribe((batch) => newest.note(batch));
    const CreatedAt = '2026-04-01T00:00:00.000Z';
    await running.send([tenantBlocked({ Id, Version: 2 }, { CreatedAt })]);
    expect([...(await newest.read())]).toEqual([['Tenant', Date.parse(CreatedAt)]]);
    expect(scans).toBe(1);
  } finally {
    await running.close();
  }
});
