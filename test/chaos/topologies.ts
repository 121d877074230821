import { chessboardScopes } from '../../identity/chessboard-scopes/topology.ts';
import { crmUsers, gatewayUsers, messengerUsers, notificationsUsers } from '../../identity/consumers/topologies.ts';
import { talentSync } from '../../identity/talent-sync/topology.ts';
import { CHESSBOARD_PROJECTS, TALENT_TENANTS, TALENT_USERS, USERS } from '../../identity/topics.ts';
import { counters, REMADE_TICKS, TICKS } from './workloads/counters.ts';
import { ENTRIES, journal } from './workloads/journal.ts';
import { meter, SAMPLES } from './workloads/meter.ts';
import { ORDERS, PAYMENTS, shop } from './workloads/orders.ts';
import { SALES, SIGNS, store, TAKINGS } from './workloads/store.ts';
import { bank, TRANSFERS } from './workloads/transfers.ts';

export const IDENTITY_TOPICS: string[] = [TALENT_TENANTS, TALENT_USERS, CHESSBOARD_PROJECTS];

/** The topics that the run feeds, and the topology that reads each. */
export const READER_OF: Record<string, string> = {
  [TALENT_TENANTS]: talentSync.name,
  [TALENT_USERS]: talentSync.name,
  [CHESSBOARD_PROJECTS]: chessboardScopes.name,
  [TICKS]: counters.name,
  [REMADE_TICKS]: counters.name,
  [TRANSFERS]: bank.name,
  [ORDERS]: shop.name,
  [PAYMENTS]: shop.name,
  [ENTRIES]: journal.name,
  [TAKINGS]: store.name,
  [SALES]: store.name,
};

/** The consumers whose replica is the table `<schema>.identity_users`. */
export const REPLICA_SCHEMAS = {
  [crmUsers.name]: 'crm',
  [messengerUsers.name]: 'messenger',
  [notificationsUsers.name]: 'notifications',
};

const CONSUMERS = [gatewayUsers.name, ...Object.keys(REPLICA_SCHEMAS)];

/** Every topic that a group reads, with its topology. */
export const READINGS: [string, string][] = [
  ...Object.entries(READER_OF),
  [SAMPLES, meter.name],
  [SIGNS, store.name],
  ...CONSUMERS.map((name): [string, string] => [USERS, name]),
];
