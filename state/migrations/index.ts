import type { Migrations } from '../migrate.ts';
import { engineTables } from './001-engine-tables.ts';

export const engineMigrations: Migrations = { name: 'pin_stream', steps: [{ sql: engineTables }] };
