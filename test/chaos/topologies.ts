import { chessboardScopes } from '../../identity/chessboard-scopes/topology.ts';
import { crmUsers, gatewayUsers, messengerUsers, notificationsUsers } from '../../identity/consumers/topologies.ts';
import { talentBlocks } from '../../identity/talent-blocks/topology.ts';
import { talentSync } from '../../identity/talent-sync/topology.ts';
import { CHESSBOARD_PROJECTS, TALENT_TENANTS, TALENT_USERS, USERS } from '../../identity/topics.ts';
import { counters, TICKS } from './workloads/counters.ts';
import { bank, TRANSFERS } from './workloads/transfers.ts';

/** The topics that the run feeds, and the topology that reads each. */
export const READER_OF: Record<string, string> = {
  [TALENT_TENANTS]: talentSync.name,
  [TALENT_USERS]: talentSync.name,
  [CHESSBOARD_PROJECTS]: chessboardScopes.name,
  [TICKS]: counters.name,
  [TRANSFERS]: bank.name,
};

/** The consumers whose replica is the table `<schema>.identity_users`. */
export const REPLICA_SCHEMAS = {
  [crmUsers.name]: 'crm',
  [messengerUsers.name]: 'messenger',
  [notificationsUsers.name]: 'notifications',
};

/** Every topic that the workers read, with its topology. */
export const readingsOf = (options: { talentBlocks?: boolean }): [string, string][] => [
  ...Object.entries(READER_OF),
  ...[gatewayUsers.name, ...Object.keys(REPLICA_SCHEMAS)].map((name): [string, string] => [USERS, name]),
  ...(options.talentBlocks ? [[TALENT_USERS, talentBlocks.name] as [string, string]] : []),
];
