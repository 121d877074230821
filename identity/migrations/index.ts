import type { Migrations } from '../../index.ts';
import { identityTables } from './001-identity-tables.ts';

export const identityMigrations: Migrations = { name: 'identity', steps: [{ sql: identityTables }] };
