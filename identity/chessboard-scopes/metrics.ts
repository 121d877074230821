import { Counter, type Registry } from 'prom-client';
import type { BatchReport } from '../../index.ts';
import { consumeDuration } from '../model/consume-duration.ts';

type Result = BatchReport['results'][number];

const COUNTERS: [name: string, help: string, amount: (result: Result) => unknown][] = [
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

export function chessboardScopeMetrics(registry: Registry): (batch: BatchReport) => void {
  const registers = [registry];
  const counters = COUNTERS.map(([name, help, amount]) => ({
    counter: new Counter({ name, help, registers }),
    amount,
  }));
  const timeEvents = consumeDuration('chessboard_scope_consume_duration_ms', registry);

  return (batch) => {
    for (const { counter, amount } of counters)
      counter.inc(batch.results.reduce((sum, result) => sum + Number(amount(result)), 0));
    timeEvents(batch);
  };
}
