/** The contracts of the events that identity publishes. They may only gain fields. */
import { z } from 'zod';

const id = z.guid();
const time = z.iso.datetime();
const text = z.string().nullable();
const Version = z.int().nonnegative().describe("PIN's own: it rises with every event of a key on a topic");

export const UserBlockReason = z.enum(['AdminDecision', 'CareIntervention', 'CompanyRequest', 'TalentBlocked']);
export type UserBlockReason = z.infer<typeof UserBlockReason>;

export const CompanyUpsertedKafkaEvent = z.object({
  CompanyId: id,
  Type: z.string(),
  Name: z.string(),
  Slug: z.string(),
  LogoFileId: id.nullable(),
  Requisites: z.object({ LegalName: text, Inn: text, Kpp: text, Ogrn: text, LegalAddress: text }),
  Status: z.string().describe('Pending, Active, Suspended or Archived'),
  Version,
});

export const CompanySuspendedKafkaEvent = z.object({ CompanyId: id, SuspendedAt: time, Reason: z.string(), Version });

export const UserUpsertedKafkaEvent = z.object({
  UserId: id,
  CompanyId: id.nullable(),
  Type: z.string().describe('DeveloperManager or Investor'),
  FullName: z.object({ FirstName: z.string(), LastName: z.string(), MiddleName: text }),
  PhoneNumber: z.string(),
  Email: text,
  Status: z.string().describe('Invited, Active, Blocked or Archived'),
  Version,
});

export const UserBlockedKafkaEvent = z.object({
  UserId: id,
  CompanyId: id.nullable(),
  BlockedAt: time,
  Reason: UserBlockReason,
  Version,
});

export const ActiveAssignmentSnapshotModel = z.object({
  RoleCode: z.string(),
  ScopeType: z.string().describe('Organization, ProjectGroup or Project'),
  ScopeIds: z.array(id),
});

export const UserAccessChangedKafkaEvent = z.object({
  UserId: id,
  CompanyId: id.nullable(),
  ActiveAssignments: z.array(ActiveAssignmentSnapshotModel),
  Version,
});

/** By `EventType`. */
export const PUBLISHED_EVENTS = {
  'pin.identity.company-upserted': CompanyUpsertedKafkaEvent,
  'pin.identity.company-suspended': CompanySuspendedKafkaEvent,
  'pin.identity.user-upserted': UserUpsertedKafkaEvent,
  'pin.identity.user-blocked': UserBlockedKafkaEvent,
  'pin.identity.user-access-changed': UserAccessChangedKafkaEvent,
} as const;
