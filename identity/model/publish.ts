import type { z } from 'zod';
import type { Outgoing } from '../../index.ts';
import { ACCESS, COMPANIES, USERS } from '../topics.ts';
import type { DomainEvent } from './domain-events.ts';
import type { PUBLISHED_EVENTS } from './published-events.ts';

type Contracts = typeof PUBLISHED_EVENTS;

function publisherOn<Topic extends string>(topic: Topic, aggregateType: string) {
  return <Type extends keyof Contracts>(
    type: Type,
    key: string,
    payload: z.infer<Contracts[Type]>,
  ): Outgoing<Topic>[] => [{ topic, key, type, aggregateType, payload }];
}

const onCompanies = publisherOn(COMPANIES, 'Company');
const onUsers = publisherOn(USERS, 'User');
const onAccess = publisherOn(ACCESS, 'User');

export function companyEvents(event: DomainEvent): Outgoing<typeof COMPANIES>[] {
  if (event.type === 'CompanySuspended') {
    const { id, version } = event.company;
    return onCompanies('pin.identity.company-suspended', id, {
      CompanyId: id,
      SuspendedAt: event.at.toISOString(),
      Reason: 'TalentBlocked',
      Version: Number(version),
    });
  }
  if (event.type !== 'CompanyUpserted') return [];
  const { company } = event;
  return onCompanies('pin.identity.company-upserted', company.id, {
    CompanyId: company.id,
    Type: company.type,
    Name: company.name,
    Slug: company.slug,
    LogoFileId: company.logo_file_id,
    Requisites: {
      LegalName: company.legal_name,
      Inn: company.inn,
      Kpp: company.kpp,
      Ogrn: company.ogrn,
      LegalAddress: company.legal_address,
    },
    Status: company.status,
    Version: Number(company.version),
  });
}

export function userEvents(event: DomainEvent): Outgoing<typeof USERS>[] {
  if (event.type === 'UserBlocked') {
    const { user, at, reason } = event;
    const signal = onUsers('pin.identity.user-blocked', user.id, {
      UserId: user.id,
      CompanyId: user.company_id,
      BlockedAt: at.toISOString(),
      Reason: reason,
      Version: Number(user.version),
    });
    return signal.map((outgoing) => ({ ...outgoing, urgent: true }));
  }
  if (event.type !== 'UserUpserted') return [];
  const { user } = event;
  return onUsers('pin.identity.user-upserted', user.id, {
    UserId: user.id,
    CompanyId: user.company_id,
    Type: user.type,
    FullName: { FirstName: user.first_name, LastName: user.last_name, MiddleName: user.middle_name },
    PhoneNumber: user.phone_number,
    Email: user.email,
    Status: user.status,
    Version: Number(user.version),
  });
}

export function accessEvents(event: DomainEvent): Outgoing<typeof ACCESS>[] {
  if (event.type !== 'UserAccessChanged') return [];
  return onAccess('pin.identity.user-access-changed', event.userId, {
    UserId: event.userId,
    CompanyId: event.companyId,
    ActiveAssignments: event.assignments.map(({ roleCode, scopeType, scopeId }) => ({
      RoleCode: roleCode,
      ScopeType: scopeType,
      ScopeIds: scopeId === null ? [] : [scopeId],
    })),
    Version: Number(event.version),
  });
}
