import { USERS } from '../../../identity/topics.ts';
import { EVENT_TIME, eventBuilder } from '../../support/events.ts';

export const CompanyId = '11111111-1111-1111-1111-111111111111';

const person = {
  CompanyId,
  Type: 'DeveloperManager',
  FullName: { FirstName: 'Анна', LastName: 'Иванова', MiddleName: 'Петровна' },
  PhoneNumber: '+79161234567',
  Email: 'anna@example.ru',
  Status: 'Active',
};
export const snapshot = eventBuilder(USERS, 'pin.identity.user-upserted', person, 'UserId');

const cause = { CompanyId, BlockedAt: EVENT_TIME, Reason: 'CareIntervention' };
export const blocked = eventBuilder(USERS, 'pin.identity.user-blocked', cause, 'UserId');

export const VIEWS = { crm: 'assignable_users', messenger: 'searchable_contacts', notifications: 'active_recipients' };

/** A config that runs this topology and no other. */
export function only(name: string) {
  const off = { enabled: false };
  return { topologies: { 'talent-sync': off, 'chessboard-scopes': off, [name]: { enabled: true } } };
}
