import { ACCESS } from '../../../identity/topics.ts';
import type { Holder } from '../stream.ts';
import type { Event, Ledger, Verdict } from './ledger.ts';

export function grant(ledger: Ledger, userId: string, companyId: string, projectId: string | null = null): void {
  ledger.tables.role_assignments.set(`${userId}/${projectId ? 'Project' : 'Organization'}`, {
    company_id: companyId,
    project_id: projectId,
    status: 'Active',
    revoked_at: null,
    revoke_reason: null,
    revoked_by_event_id: null,
    version: 1,
  });
}

/** Returns whether the assignment was Active. */
export function revoke(ledger: Ledger, userId: string, scope: string, reason: string, cause: Event): boolean {
  const row = ledger.tables.role_assignments.get(`${userId}/${scope}`)!;
  if (row.status !== 'Active') return false;
  const revocation = { revoked_at: cause.time, revoke_reason: reason, revoked_by_event_id: cause.id };
  Object.assign(row, { status: 'Revoked', version: 2, ...revocation });
  return true;
}

/** Whenever this happens in the stream, the user has no Project assignment left. */
export function announceAccess(ledger: Ledger, userId: string, cause: Event): void {
  const { status, company_id } = ledger.tables.role_assignments.get(`${userId}/Organization`)!;
  const held = { RoleCode: 'developer-manager', ScopeType: 'Organization', ScopeIds: [company_id] };
  ledger.publish(ACCESS, 'user-access-changed', userId, cause, {
    UserId: userId,
    CompanyId: company_id,
    ActiveAssignments: status === 'Active' ? [held] : [],
    Version: ++ledger.tables.users.get(userId)!.access_version,
  });
}

export function applyToProject(ledger: Ledger, event: Event, holders: Holder[] = []): Verdict {
  const { Id, Status, Version } = event.payload;
  if (Version < (ledger.tables.project_versions.get(Id)?.version ?? 0)) return undefined;
  ledger.tables.project_versions.set(Id, { version: Version });
  if (Status !== 'Archived') return undefined;
  for (const { userId } of holders)
    if (revoke(ledger, userId, 'Project', 'ScopeResourceRemoved', event)) announceAccess(ledger, userId, event);
  return undefined;
}
