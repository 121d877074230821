/** Judges the published topics as their consumers would, with none of the recovery's code. */
import type { ScratchDatabase } from '../support/database.ts';

type Records = { value: string | null }[];

/** By key, the events that a consumer applies. */
export function applied(records: Records): Map<string, any[]> {
  const histories = new Map<string, any[]>();
  for (const event of records.map(({ value }) => JSON.parse(value!))) {
    const key = event.UserId ?? event.CompanyId;
    const history = histories.get(key) ?? [];
    if (event.Version > (history.at(-1)?.Version ?? -1)) histories.set(key, [...history, event]);
  }
  return histories;
}

/** The statuses that a consumer goes through. */
export function statusesIn(history: any[] = []): string[] {
  const statuses = history.map((event) => event.Status ?? (event.UserId ? 'Blocked' : 'Suspended'));
  return statuses.filter((status, index) => status !== statuses[index - 1]);
}

/** Consumers hold what the database does of each of its rows, and would apply the row's next event. */
export async function expectAgreement(db: ScratchDatabase, topics: Record<'users' | 'companies' | 'access', Records>) {
  const [users, companies, access] = [topics.users, topics.companies, topics.access].map(applied);
  const last = (history: any[] = [], field: string) => history.findLast((event) => field in event)?.[field];
  const rows = await db.rows(`SELECT *, ARRAY(
    SELECT coalesce(project_id, company_id)::text FROM identity.role_assignments WHERE user_id = users.id AND status = 'Active'
  ) AS scopes FROM identity.users`);
  for (const { id, status, email, block_reason, scopes, version, access_version } of rows) {
    expect({
      id,
      status: statusesIn(users.get(id)).at(-1),
      email: last(users.get(id), 'Email'),
      reason: status === 'Blocked' ? last(users.get(id), 'Reason') : block_reason,
      scopes: last(access.get(id), 'ActiveAssignments')
        ?.flatMap(({ ScopeIds }) => ScopeIds)
        .sort(),
    }).toEqual({ id, status, email, reason: block_reason, scopes: scopes.sort() });
    expect(Number(version)).toBeGreaterThanOrEqual(last(users.get(id), 'Version'));
    expect(Number(access_version)).toBeGreaterThanOrEqual(last(access.get(id), 'Version'));
  }
  for (const { id, status, name, version } of await db.rows('SELECT * FROM identity.companies')) {
    const history = companies.get(id);
    expect({ id, status: statusesIn(history).at(-1), name: last(history, 'Name') }).toEqual({ id, status, name });
    expect(Number(version)).toBeGreaterThanOrEqual(last(history, 'Version'));
  }
}
