import type { Decision } from '../../index.ts';
import type { Assignment, DomainEvent } from '../model/domain-events.ts';
import { hasKnownStatus, isArchived, type ProjectEvent } from './contract.ts';

/** A user with an assignment on the project, and all their Active assignments. */
export interface Holder {
  readonly userId: string;
  readonly accessVersion: bigint;
  readonly assignments: readonly Assignment[];
}

export interface ProjectView {
  readonly highestVersion: bigint | undefined;
  /** An operator has taken back its archivings up to this version, or for events without one, this time. */
  readonly undone: { readonly version: bigint; readonly through: Date } | undefined;
  readonly holders: readonly Holder[];
}

export interface ProjectChange {
  /** A new highest version. */
  readonly version: bigint | undefined;
  readonly archivedAt?: Date;
  readonly events: readonly DomainEvent[];
}

export function revokeArchivedScope(
  event: ProjectEvent,
  { highestVersion, undone, holders }: ProjectView,
): Decision<ProjectChange, DomainEvent> {
  const { Id, DeveloperId } = event.payload;
  const version = event.version !== null && event.version > (highestVersion ?? -1n) ? event.version : undefined;
  if (!isArchived(event)) {
    return {
      outcome: 'skipped-non-archived',
      state: { version, events: [] },
      warnings: hasKnownStatus(event) ? [] : ['unknown-status'],
    };
  }
  if (undone && (event.version === null ? event.time <= undone.through : event.version <= undone.version))
    return { outcome: 'skipped-stale' };
  if (Id === null || DeveloperId === null) {
    return { reject: 'IDENTITY_CHESSBOARD_SCOPE_MISSING', reason: `${Id === null ? 'Id' : 'DeveloperId'} is not set.` };
  }

  const inScope = ({ scopeType, scopeId, companyId }: Assignment) =>
    scopeType === 'Project' && scopeId === Id && companyId === DeveloperId;
  const affected = holders.filter(({ assignments }) => assignments.some(inScope));
  const events = affected.flatMap(({ userId, accessVersion, assignments }): DomainEvent[] => [
    ...assignments.filter(inScope).map((assignment): DomainEvent => ({
      type: 'RoleAssignmentRevoked',
      assignment,
      reason: 'ScopeResourceRemoved',
      at: event.time,
      eventId: event.messageId,
    })),
    {
      type: 'UserAccessChanged',
      userId,
      companyId: DeveloperId,
      assignments: assignments.filter((held) => !inScope(held)),
      version: accessVersion + 1n,
    },
  ]);
  return {
    outcome: affected.length > 0 ? 'revoked' : 'no-op',
    state: { version, archivedAt: event.time, events },
    events,
    details: { scopeId: Id, revokedCount: events.length - affected.length, affectedUsers: affected.length },
  };
}
