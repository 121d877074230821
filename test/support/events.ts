/** Builders for incoming records. Each takes payload fields, then header overrides; `undefined` removes one. */
import { randomUUID } from 'node:crypto';
import type { StreamRecord } from '../../core/record.ts';
import { CHESSBOARD_PROJECTS, TALENT_TENANTS, TALENT_USERS } from '../../identity/topics.ts';

export const EVENT_TIME = '2026-03-01T09:00:00.123Z';
export const RECORD_TIME = '2026-03-01T10:00:00.000Z';

export interface TestEvent {
  /** As declared. */
  topic: string;
  key: string | null;
  headers: Record<string, string | Buffer | undefined>;
  value: string | Buffer | null;
  partition?: number;
}

export function eventBuilder(topic: string, type: string, defaults = {}, keyField = 'Id') {
  return (fields: Record<string, any>, headers: TestEvent['headers'] = {}): TestEvent => ({
    topic,
    key: fields[keyField] ?? null,
    headers: { MessageId: randomUUID(), EventType: type, CreatedAt: EVENT_TIME, ContractVersion: '1', ...headers },
    value: JSON.stringify({ ...defaults, ...fields }),
  });
}

const tenant = { Type: 'Developer', Name: 'Stroy Invest', Status: 'Active', Version: 1 };
export const tenantUpserted = eventBuilder(TALENT_TENANTS, 'TenantUpsertedEvent', tenant);
export const tenantBlocked = eventBuilder(TALENT_TENANTS, 'TenantBlockedEvent');
export const tenantUnblocked = eventBuilder(TALENT_TENANTS, 'TenantUnblockedEvent');
export const tenantDeleted = eventBuilder(TALENT_TENANTS, 'TenantDeletedEvent');

const user = { FullName: { FirstName: 'Анна', LastName: 'Иванова' }, Status: 'Active', Version: 1 };
export const userUpserted = eventBuilder(TALENT_USERS, 'UserUpsertedEvent', user);
export const userBlocked = eventBuilder(TALENT_USERS, 'UserBlockedEvent');
export const userUnblocked = eventBuilder(TALENT_USERS, 'UserUnblockedEvent');
export const userDeleted = eventBuilder(TALENT_USERS, 'UserDeletedEvent');

const project = { Name: 'Riverside', Status: 'Archived', Version: 1 };
export const projectUpserted = eventBuilder(CHESSBOARD_PROJECTS, 'ProjectUpsertedKafkaEvent', project);

let phones = 0;

/** The fields that identify a new user of this tenant in a snapshot. */
export function newUser(TenantId: string) {
  return { Id: randomUUID(), TenantId, PhoneNumber: `+7925${1_000_000 + phones++}` };
}

export function headerEntries({ headers }: TestEvent) {
  return Object.entries(headers).flatMap(([name, value]) => (value === undefined ? [] : [[name, value] as const]));
}

export function toRecord(event: TestEvent, offset: number): StreamRecord {
  return {
    topic: event.topic,
    partition: event.partition ?? 0,
    offset,
    timestamp: Date.parse(RECORD_TIME),
    key: event.key === null ? null : Buffer.from(event.key),
    value: event.value === null ? null : Buffer.from(event.value),
    headers: headerEntries(event).map(([name, value]) => [name, Buffer.from(value)]),
  };
}
