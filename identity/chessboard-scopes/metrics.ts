import type { Registry } from 'prom-client';
import { eventMetrics, type EventCounter } from '../model/event-metrics.ts';

const COUNTERS: EventCounter[] = [
  [
    'chessboard_scope_revoked_assignments_total',
    'Role assignments revoked',
    ({ details }) => details?.revokedCount ?? 0,
  ],
  ['chessboard_scope_access_events_total', 'user-access-changed events published', ({ published }) => published],
  ['chessboard_scope_noop_total', 'Archived projects with nothing to revoke', ({ outcome }) => outcome === 'no-op'],
  [
    'chessboard_scope_contract_mismatch_total',
    'Deliveries with a contract version other than 1',
    ({ warnings }) => warnings.includes('contract-mismatch'),
  ],
  ['chessboard_scope_dlq_total', 'Events that were dead-lettered', ({ outcome }) => outcome === 'dead-lettered'],
];

export function chessboardScopeMetrics(registry: Registry) {
  return eventMetrics(registry, COUNTERS, 'chessboard_scope_consume_duration_ms');
}
