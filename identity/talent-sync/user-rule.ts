import type { Decision } from '../../index.ts';
import type { Assignment, DomainEvent } from '../model/domain-events.ts';
import { SERVICE_ID } from '../model/service.ts';
import { announce, announceAccess, type Account } from '../model/user-lifecycle.ts';
import type { User } from '../model/user.ts';
import { MOVE_BY_TYPE, moveOfStatus, type UserEvent, type UserSnapshot } from './contracts.ts';
import type { TalentSyncOptions } from './options.ts';
import { PHONE_CONFLICT, type SyncResult } from './sync-state.ts';
import { TextCleaner } from './text.ts';
import { announceMove, moveUser, noteMove } from './user-move.ts';
import {
  DEFAULT_ROLE_DEPENDENCY,
  rejected,
  syncStamp,
  UNKNOWN_STATUS,
  userDependency,
  waiting,
  waitingForCompany,
} from './verdicts.ts';

export const DEFAULT_ROLE = 'developer-manager';
export const DEFAULT_ROLE_MISSING = 'IDENTITY_SYNC_DEFAULT_ROLE_MISSING';
const MAX_NAME_LENGTH = 128;

export interface UserView {
  /** Its sessions and assignments are there whenever the event could revoke them. */
  readonly account: Account | undefined;
  /** The rest is about a snapshot: its company, its phone in E.164 if valid, and the user who holds that phone. */
  readonly company?: { readonly id: string; readonly status: string };
  readonly phone?: string | null;
  readonly phoneHolderId?: string;
  /** What a new user starts from, unless the default role is missing. */
  readonly start?: { readonly roleId: string; readonly assignmentId: string; readonly version: bigint };
}

export interface UserChange {
  readonly account?: Account;
  readonly sync: SyncResult;
}

type UserDecision = Decision<UserChange, DomainEvent>;
type Profile = ReturnType<typeof syncStamp> &
  Pick<User, 'first_name' | 'last_name' | 'middle_name' | 'phone_number' | 'email' | 'email_confirmed_at'>;

export function syncUser(event: UserEvent, view: UserView, options: TalentSyncOptions): UserDecision {
  if (event.type === 'UserUpsertedEvent') return applySnapshot(event, view, options);
  const { account } = view;
  if (!account)
    return waiting(userDependency(event.payload.Id), 'IDENTITY_SYNC_USER_NOT_FOUND', 'No user has this Talent id.');

  const warnings: string[] = [];
  const move = MOVE_BY_TYPE[event.type];
  const stamped = {
    ...account,
    user: { ...account.user, ...syncStamp(event), ...noteMove(account.user, move, event) },
  };
  const moved = moveUser(stamped, move, event, options.liftsLocalBlocks, warnings);
  return moved === stamped
    ? applied('no-op', stamped, warnings)
    : applied('status-changed', announceMove(moved), warnings);
}

function applySnapshot(event: UserSnapshot, view: UserView, { liftsLocalBlocks }: TalentSyncOptions): UserDecision {
  const { Id, TenantId, FullName, Email, Status } = event.payload;
  const { account, company, phone, phoneHolderId, start } = view;
  const text = new TextCleaner();
  const { warnings } = text;
  const firstName = text.clean(FullName?.FirstName, MAX_NAME_LENGTH);
  const badField = (code: string, reason: string) => rejectButEndAccess(rejected(code, reason), event, view);
  if (TenantId === null) return badField('IDENTITY_SYNC_INVALID_PAYLOAD', 'TenantId is not set.');
  if (firstName === null) return badField('IDENTITY_SYNC_INVALID_PAYLOAD', 'FirstName is blank.');
  const move = moveOfStatus(Status);
  if (!move) return UNKNOWN_STATUS;
  if (!phone) return badField('IDENTITY_SYNC_INVALID_PHONE', 'PhoneNumber is not a valid number.');
  if (account && account.user.company_id !== company?.id)
    return rejected('IDENTITY_SYNC_TENANT_MISMATCH', 'The user belongs to another company.');
  if (!company) return waitingForCompany(TenantId);
  const claimsPhone = move !== 'delete' && account?.user.status !== 'Archived';
  if (claimsPhone && phoneHolderId !== undefined && phoneHolderId !== account?.user.id) {
    const conflict = {
      ...rejected(PHONE_CONFLICT, 'Another user holds this phone.'),
      outcome: 'conflict' as const,
      details: { holderId: phoneHolderId },
    };
    return rejectButEndAccess(conflict, event, view);
  }

  const lastName = text.clean(FullName?.LastName, MAX_NAME_LENGTH);
  if (lastName === null) warnings.push('no-last-name');
  if (company.status === 'Archived') warnings.push('company-archived');
  const email = text.email(Email);
  const profile: Profile = {
    first_name: firstName,
    last_name: lastName ?? '',
    middle_name: text.clean(FullName?.MiddleName, MAX_NAME_LENGTH),
    phone_number: phone,
    email,
    email_confirmed_at: email === null ? null : event.time,
    ...syncStamp(event),
  };

  if (account) {
    const updated = { ...account, user: { ...account.user, ...profile, ...noteMove(account.user, move, event) } };
    const moved = moveUser(updated, move, event, liftsLocalBlocks, warnings);
    if (moved === updated) return applied('updated', announce(updated), warnings, true);
    const announced = move === 'delete' ? announceMove(moved) : announce(moved);
    return applied('status-changed', announced, warnings, true);
  }
  if (!start)
    return waiting(DEFAULT_ROLE_DEPENDENCY, DEFAULT_ROLE_MISSING, `The system role ${DEFAULT_ROLE} does not exist.`);
  const registered = moveUser(register(event, profile, company.id, start), move, event, liftsLocalBlocks, warnings);
  return applied('created', announceAccess(announce(registered)), warnings, true, userDependency(Id));
}

function register(
  { payload: { Id }, time }: UserSnapshot,
  profile: Profile,
  companyId: string,
  start: NonNullable<UserView['start']>,
): Account {
  const assignment: Assignment = {
    id: start.assignmentId,
    userId: Id,
    roleId: start.roleId,
    roleCode: DEFAULT_ROLE,
    companyId,
    scopeType: 'Organization',
    scopeId: companyId,
    version: 1n,
  };
  return {
    user: {
      id: Id,
      external_talent_user_id: Id,
      company_id: companyId,
      type: 'DeveloperManager',
      status: 'Invited',
      block_reason: null,
      blocked_at: null,
      talent_block_version: null,
      status_before_early_block: null,
      version: start.version,
      access_version: start.version,
      deleted_at: null,
      status_after_undo: null,
      deleted_again_at: null,
      ...profile,
    },
    sessions: [],
    assignments: [assignment],
    events: [
      { type: 'UserRegistered', userId: Id },
      { type: 'RoleAssignmentGranted', assignment, at: time },
    ],
  };
}

/**
 * A bad field never leaves a user with access: the snapshot is rejected, and its block or deletion is applied all the
 * same. `replica_version` stays, so the block's own version keeps older events from lifting it.
 */
function rejectButEndAccess(
  rejection: ReturnType<typeof rejected>,
  event: UserSnapshot,
  { account, company }: UserView,
): UserDecision {
  const { TenantId, Status, Version } = event.payload;
  const move = moveOfStatus(Status);
  if (!account || !move || move === 'unblock') return rejection;
  if (TenantId !== null && account.user.company_id !== company?.id) return rejection;

  const warnings: string[] = [];
  const isNewestBlock = move === 'block' && Version > (account.user.talent_block_version ?? -1n);
  const remembered = {
    ...noteMove(account.user, move, event),
    ...(isNewestBlock && { talent_block_version: Version }),
  };
  const user = { ...account.user, updated_by: SERVICE_ID, ...remembered };
  const stamped = { ...account, user };
  const moved = moveUser(stamped, move, event, false, warnings);
  if (account.user.status === 'Archived' && (isNewestBlock || move === 'delete'))
    return { ...rejection, warnings, state: { ...rejection.state, account: stamped } };
  const isNews = isNewestBlock || account.user.status_before_early_block !== null;
  if (moved === stamped && !(isNews && user.status === 'Blocked')) return { ...rejection, warnings };
  const ended = announceMove(moved);
  return { ...rejection, state: { ...rejection.state, account: ended }, events: ended.events };
}

function applied(
  outcome: string,
  account: Account,
  warnings: string[],
  supersedes = false,
  creates?: string,
): UserDecision {
  return {
    outcome,
    state: { account, sync: { localId: account.user.id } },
    events: account.events,
    warnings,
    supersedes,
    creates,
  };
}
