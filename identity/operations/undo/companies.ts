import type { Context, Sql } from '../../../index.ts';
import { companies } from '../../model/company.ts';
import { SERVICE_ID } from '../../model/service.ts';
import { COMPANIES } from '../../topics.ts';
import { republish } from '../republish.ts';
import { DELETION_COLUMNS, selectDeleted, valuesOf, type Deletion, type Selection } from './selection.ts';

export function findDeletedCompanies(sql: Sql, selection: Selection): Promise<Deletion[]> {
  return sql.query(
    `SELECT ${DELETION_COLUMNS},
       coalesce(status_after_undo, CASE WHEN suspend_reason IS NULL THEN 'Active' ELSE 'Suspended' END) AS status
     FROM identity.companies AS stored WHERE ${selectDeleted('external_talent_tenant_id')} ORDER BY deleted_at DESC, id`,
    valuesOf(selection),
  );
}

/** Brings back those of a page that are still Archived. */
export async function undoCompanies(sql: Sql, config: Context['config'], page: readonly Deletion[]) {
  const planned = new Map(page.map(({ id, status }) => [id, status]));
  const archived = (await companies.lock(sql, 'id', planned.keys())).filter(({ status }) => status === 'Archived');
  const restored = archived.map((company) => {
    const status = company.status_after_undo ?? planned.get(company.id)!;
    const suspend_reason = status === 'Suspended' ? (company.suspend_reason ?? 'TalentBlocked') : null;
    const undeleted = { status_after_undo: null, deleted_at: null, deleted_again_at: null };
    return { ...company, ...undeleted, status, suspend_reason, updated_by: SERVICE_ID };
  });
  await companies.update(sql, restored);
  const ids = restored.map(({ id }) => id);
  return republish(sql, config, COMPANIES, ids);
}
