import { slugOf } from '../../../identity/talent-sync/slug.ts';
import { COMPANIES } from '../../../identity/topics.ts';
import { wantedBy, type Event, type Ledger, type Verdict } from './ledger.ts';

const STATUSES: Record<string, string> = { Active: 'Active', Blocked: 'Suspended', Deleted: 'Archived' };

export function applyToCompany(ledger: Ledger, event: Event): Verdict {
  const { companies } = ledger.tables;
  const { Id, Type, Name, LogoFileId, Requisites: given } = event.payload;
  const isSnapshot = event.verb === 'Upserted';
  if (!companies.has(Id)) {
    if (!isSnapshot) return { waits: 'IDENTITY_SYNC_COMPANY_NOT_FOUND' };
    const unset = { suspend_reason: null, deleted_at: null };
    companies.set(Id, { type: Type, slug: slugOf(Name), status: 'Pending', version: 0, ...unset });
  }
  const row = companies.get(Id)!;
  if (isSnapshot) {
    const { LegalName: legal_name, Inn: inn, Kpp: kpp, Ogrn: ogrn, LegalAddress: legal_address } = given;
    Object.assign(row, { name: Name, logo_file_id: LogoFileId, legal_name, inn, kpp, ogrn, legal_address });
  }
  const publish = (type: string, fields: object) =>
    ledger.publish(COMPANIES, type, Id, event, { CompanyId: Id, ...fields, Version: ++row.version });

  const from = row.status;
  const to = from === 'Archived' ? from : STATUSES[wantedBy(event)];
  row.status = to;
  if (to === 'Active') row.suspend_reason = null;
  if (to === 'Suspended') row.suspend_reason = 'TalentBlocked';
  if (to === 'Archived') row.deleted_at ??= event.time;

  const signals = from === 'Active' && to === 'Suspended';
  if (signals) publish('company-suspended', { SuspendedAt: event.time, Reason: 'TalentBlocked' });
  if (isSnapshot || (to !== from && !signals)) {
    const { legal_name: LegalName, inn: Inn, kpp: Kpp, ogrn: Ogrn, legal_address: LegalAddress } = row;
    publish('company-upserted', {
      Type: row.type,
      Name: row.name,
      Slug: row.slug,
      LogoFileId: row.logo_file_id,
      Requisites: { LegalName, Inn, Kpp, Ogrn, LegalAddress },
      Status: to,
    });
  }
  return ledger.stamp(row, event);
}
