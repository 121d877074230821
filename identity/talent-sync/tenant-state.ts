import type { Sql, State } from '../../index.ts';
import { companies, newCompanies, type Company } from '../model/company.ts';
import { SERVICE_ID } from '../model/service.ts';
import { readVersionFloor } from '../model/version-floor.ts';
import type { TenantEvent } from './contracts.ts';
import { slugOf } from './slug.ts';
import { SyncStates } from './sync-state.ts';
import { companyName, missesBlock, type TenantChange, type TenantView } from './tenant-rule.ts';

export const tenantState: State<TenantView, TenantChange, TenantEvent> = {
  tables: [newCompanies],
  optimistic: true,
  async load(events, { sql }) {
    const rows = await companies.lock(
      sql,
      'external_talent_tenant_id',
      events.map(({ payload }) => payload.Id),
    );
    const stored = new Map(rows.map((company) => [company.external_talent_tenant_id, company]));
    const newNames = events.flatMap((event) =>
      event.type === 'TenantUpsertedEvent' && !stored.has(event.payload.Id) ? (companyName(event) ?? []) : [],
    );
    const takenSlugs = await reserveSlugs(sql, newNames.map(slugOf));
    const versionFloor = newNames.length > 0 ? await readVersionFloor(sql) : 0n;
    const changed = new Map<string, Company>();
    const syncStates = new SyncStates('Tenant');

    return {
      read(event) {
        const company = changed.get(event.payload.Id) ?? stored.get(event.payload.Id);
        return { company, takenSlugs, versionFloor, missesBlock: missesBlock(event, company) };
      },
      keep({ company, sync }, event) {
        syncStates.keep(sync, event);
        if (!company) return;
        changed.set(event.payload.Id, company);
        takenSlugs.add(company.slug);
      },
      async save() {
        const isStored = (company: Company) => stored.has(company.external_talent_tenant_id);
        await Promise.all([
          companies.update(sql, [...changed.values()].filter(isStored)),
          newCompanies.insert(sql, [...changed.values()].filter((company) => !isStored(company)).map(withOrigin)),
          syncStates.save(sql),
        ]);
      },
    };
  },
};

/** Workers create companies in turn, so that no race for a slug can be lost again and again. Resolves to the slugs taken. */
async function reserveSlugs(sql: Sql, slugs: readonly string[]): Promise<Set<string>> {
  if (slugs.length === 0) return new Set();
  await sql.query(`SELECT pg_advisory_xact_lock('identity.companies'::regclass::oid::bigint)`);
  // In byte order, a slug's numbered forms lie between it and the same with "-:".
  const taken = await sql.query<{ slug: string }>(
    `SELECT slug FROM unnest($1::text[]) AS wanted
     JOIN identity.companies ON slug COLLATE "C" >= wanted AND slug COLLATE "C" < wanted || '-:'`,
    [[...new Set(slugs)]],
  );
  return new Set(taken.map(({ slug }) => slug));
}

function withOrigin(company: Company) {
  return {
    ...company,
    sync_source: 'TalentIdentity',
    workspace_settings: { template: company.type.toLowerCase() },
    created_by: SERVICE_ID,
  };
}
