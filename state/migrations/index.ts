import type { Migrations } from '../migrate.ts';
import { engineTables } from './001-engine-tables.ts';
import { positionTables } from './002-positions.ts';
import { topicIdsAndTombstones } from './003-topic-ids-and-tombstones.ts';
import { pauseTable } from './005-pauses.ts';
import { auditTable } from './006-audit.ts';

export const engineMigrations: Migrations = {
  name: 'pin_stream',
  steps: [
    { sql: engineTables },
    { sql: positionTables },
    { sql: topicIdsAndTombstones },
    { sql: pauseTable },
    { sql: auditTable },
  ],
};
