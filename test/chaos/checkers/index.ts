import type { Checker, History } from '../history.ts';
import { bothHolds } from './both-holds.ts';
import { caughtUp } from './caught-up.ts';
import { earlyBlocks } from './early-blocks.ts';
import { entriesInOrder } from './entries-in-order.ts';
import { exactBalances } from './exact-balances.ts';
import { exactCounters } from './exact-counters.ts';
import { gapsReported } from './gaps-reported.ts';
import { keysInOrder } from './keys-in-order.ts';
import { neverUnblocked } from './never-unblocked.ts';
import { newestLast } from './newest-last.ts';
import { nothingDoubled } from './nothing-doubled.ts';
import { nothingLost } from './nothing-lost.ts';
import { oneId } from './one-id.ts';
import { ordersInTime } from './orders-in-time.ts';
import { replicasAgree } from './replicas-agree.ts';
import { sameDeadLetters } from './same-dead-letters.ts';
import { sameResult } from './same-result.ts';
import { currentPrices, exactTills, sessionsRevoked, signsMended, versionsKept } from './shared-rows.ts';
import { trueRecovery } from './true-recovery.ts';
import { workersStayUp } from './workers-stay-up.ts';

const CHECKERS: Record<string, Checker> = {
  'nothing-lost': nothingLost,
  'nothing-doubled': nothingDoubled,
  'one-id': oneId,
  'newest-last': newestLast,
  'keys-in-order': keysInOrder,
  'same-result': sameResult,
  'same-dead-letters': sameDeadLetters,
  'true-recovery': trueRecovery,
  'never-unblocked': neverUnblocked,
  'both-holds': bothHolds,
  'early-blocks': earlyBlocks,
  'replicas-agree': replicasAgree,
  'exact-counters': exactCounters,
  'exact-balances': exactBalances,
  'exact-tills': exactTills,
  'current-prices': currentPrices,
  'signs-mended': signsMended,
  'versions-kept': versionsKept,
  'sessions-revoked': sessionsRevoked,
  'entries-in-order': entriesInOrder,
  'orders-in-time': ordersInTime,
  'gaps-reported': gapsReported,
  'caught-up': caughtUp,
  'workers-stay-up': workersStayUp,
};

/** The violations, by checker. */
export function check(history: History): Record<string, string[]> {
  return Object.fromEntries(Object.entries(CHECKERS).map(([name, checker]) => [name, [...checker(history)]]));
}
