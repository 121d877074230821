import { table, type Row } from '../../index.ts';

const name = 'identity.companies';

const columns = {
  id: 'uuid',
  external_talent_tenant_id: 'uuid?',
  type: 'text',
  name: 'text',
  slug: 'text',
  logo_file_id: 'uuid?',
  legal_name: 'text?',
  inn: 'text?',
  kpp: 'text?',
  ogrn: 'text?',
  legal_address: 'text?',
  status: 'text',
  suspend_reason: 'text?',
  replica_version: 'bigint?',
  last_synced_at: 'timestamptz?',
  version: 'bigint',
  updated_by: 'uuid?',
  deleted_at: 'timestamptz?',
  status_after_undo: 'text?',
  deleted_again_at: 'timestamptz?',
} as const;

export const companies = table({ name, key: 'id', columns });
export type Company = Row<typeof companies>;

/** With the columns that are written once and then belong to PIN. */
export const newCompanies = table({
  name,
  key: 'id',
  columns: { ...columns, sync_source: 'text', workspace_settings: 'jsonb', created_by: 'uuid' },
});
