import type { Migrations } from '../migrate.ts';
import { engineTables } from './001-engine-tables.ts';
import { positionTables } from './002-positions.ts';
import { topicIdsAndTombstones } from './003-topic-ids-and-tombstones.ts';
import { timerTable } from './004-timers.ts';
import { pauseTable } from './005-pauses.ts';
import { auditTable } from './006-audit.ts';
import { eventTypeColumns } from './007-event-types.ts';
import { urgentEvents } from './008-urgent-events.ts';
import { waitingQueues } from './009-waiting-queues.ts';
import { tombstonesAndEpochs } from './010-tombstones-and-epochs.ts';
import { gapTable } from './011-gaps.ts';
import { keyOrder } from './012-key-order.ts';
import { mirrorNotes } from './013-mirror-notes.ts';
import { topicTable } from './014-topics.ts';
import { callTable } from './015-calls.ts';
import { heads } from './016-heads.ts';
import { leaseOrigin } from './017-lease-origin.ts';

export const engineMigrations: Migrations = {
  name: 'pin_stream',
  steps: [
    { sql: engineTables },
    { sql: positionTables },
    { sql: topicIdsAndTombstones },
    { sql: timerTable },
    { sql: pauseTable },
    { sql: auditTable },
    { sql: eventTypeColumns },
    { sql: urgentEvents },
    { sql: waitingQueues },
    { sql: tombstonesAndEpochs, breaksOlderWorkers: true },
    { sql: gapTable },
    // An older worker would apply the events that are held.
    { sql: keyOrder, breaksOlderWorkers: true },
    { sql: mirrorNotes },
    { sql: topicTable },
    { sql: callTable },
    { sql: heads },
    { sql: leaseOrigin },
  ],
};
