import { randomUUID } from 'node:crypto';
import { newUser, projectUpserted, userDeleted, userUpserted } from '../support/events.ts';
import { runRunbookSql, startRepairDesk } from '../support/repair-desk.ts';

test('the runbook grants again what a mistaken archiving revoked, once, and not to an archived user', async () => {
  const desk = await startRepairDesk();
  try {
    const [kept, gone] = [newUser(desk.tenantId), newUser(desk.tenantId)];
    const project = { Id: randomUUID(), DeveloperId: desk.tenantId };
    const event = randomUUID();
    await desk.send([userUpserted(kept), userUpserted(gone)]);
    await desk.db.rows(
      `INSERT INTO identity.role_assignments (id, user_id, role_id, company_id, scope_type, project_id, status)
       SELECT gen_random_uuid(), user_id, role_id, company_id, 'Project', $1, 'Active' FROM identity.role_assignments`,
      [project.Id],
    );
    await desk.send([projectUpserted(project, { MessageId: event, CreatedAt: new Date().toISOString() })]);
    await desk.send([userDeleted({ Id: gone.Id, Version: 2 })]);
    await desk.takeOutbox();

    const run = (block) => runRunbookSql(desk.db.url, 'mass-revocation.md', block, { event });
    expect(await run(0)).toMatch(new RegExp(`${project.Id} \\| ${event} .* 2\\n`));
    await run(1);
    await run(1);
    expect(await desk.takePublished()).toMatchObject([
      {
        UserId: kept.Id,
        Version: 3,
        ActiveAssignments: expect.arrayContaining([
          { RoleCode: 'developer-manager', ScopeType: 'Project', ScopeIds: [project.Id] },
          { RoleCode: 'developer-manager', ScopeType: 'Organization', ScopeIds: [desk.tenantId] },
        ]),
      },
    ]);
    const active = `SELECT user_id FROM identity.role_assignments WHERE scope_type = 'Project' AND status = 'Active'`;
    expect(await desk.db.rows(active)).toEqual([{ user_id: kept.Id }]);
  } finally {
    await desk.close();
  }
});
