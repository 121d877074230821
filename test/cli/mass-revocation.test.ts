import { randomUUID } from 'node:crypto';
import { newUser, projectUpserted, userDeleted, userUpserted } from '../support/events.ts';
import { runRunbookSql, startBench } from './repair-bench.ts';

test('the runbook grants again what a mistaken archiving revoked, once, and not to an archived user', async () => {
  const bench = await startBench();
  try {
    const [kept, gone] = [newUser(bench.tenantId), newUser(bench.tenantId)];
    const project = { Id: randomUUID(), DeveloperId: bench.tenantId };
    const event = randomUUID();
    await bench.send([userUpserted(kept), userUpserted(gone)]);
    await bench.db.rows(
      `INSERT INTO identity.role_assignments (id, user_id, role_id, company_id, scope_type, project_id, status)
       SELECT gen_random_uuid(), user_id, role_id, company_id, 'Project', $1, 'Active' FROM identity.role_assignments`,
      [project.Id],
    );
    await bench.send([projectUpserted(project, { MessageId: event, CreatedAt: new Date().toISOString() })]);
    await bench.send([userDeleted({ Id: gone.Id, Version: 2 })]);
    await bench.takeOutbox();

    const run = (block) => runRunbookSql(bench.db.url, 'mass-revocation.md', block, { event });
    expect(await run(0)).toMatch(new RegExp(`${project.Id} \\| ${event} .* 2\\n`));
    await run(1);
    await run(1);
    expect(await bench.takePublished()).toMatchObject([
      {
        UserId: kept.Id,
        Version: 3,
        ActiveAssignments: expect.arrayContaining([
          { RoleCode: 'developer-manager', ScopeType: 'Project', ScopeIds: [project.Id] },
          { RoleCode: 'developer-manager', ScopeType: 'Organization', ScopeIds: [bench.tenantId] },
        ]),
      },
    ]);
    const active = `SELECT user_id FROM identity.role_assignments WHERE scope_type = 'Project' AND status = 'Active'`;
    expect(await bench.db.rows(active)).toEqual([{ user_id: kept.Id }]);
  } finally {
    await bench.close();
  }
});
