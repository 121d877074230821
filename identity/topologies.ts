import type { Topology } from '../index.ts';
import { chessboardScopes } from './chessboard-scopes/topology.ts';
import { crmUsers, gatewayUsers, messengerUsers, notificationsUsers } from './consumers/topologies.ts';
import { talentSync } from './talent-sync/topology.ts';

export const builtInTopologies: readonly Topology[] = [
  talentSync,
  chessboardScopes,
  gatewayUsers,
  crmUsers,
  messengerUsers,
  notificationsUsers,
];
