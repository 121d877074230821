import { randomUUID } from 'node:crypto';
import type { CountryCode } from 'libphonenumber-js/max';
import type { Sql, State } from '../../index.ts';
import { AccessBook } from '../model/access-book.ts';
import { blockAudit, blocksOfLostUsers, talentAudit, type BlockAuditRow } from '../model/block-audit.ts';
import { SERVICE_ID } from '../model/service.ts';
import { changedUsers, newUsers, users, type User } from '../model/user.ts';
import { readVersionFloor } from '../model/version-floor.ts';
import { moveOf, type Move, type UserEvent, type UserSnapshot } from './contracts.ts';
import { PhoneBook } from './phone-book.ts';
import { toE164 } from './phone.ts';
import { SyncStates } from './sync-state.ts';
import { DEFAULT_ROLE, missesBlock, type UserChange, type UserView } from './user-rule.ts';

const nothing = () => {};

export function userState(phoneRegion: CountryCode): State<UserView, UserChange, UserEvent> {
  return {
    tables: [newUsers],
    optimistic: true,
    async load(events, { sql }) {
      const rows = await users.lock(
        sql,
        'external_talent_user_id',
        events.map(({ payload }) => payload.Id),
      );
      const stored = new Map(rows.map((user) => [user.external_talent_user_id, user]));
      const snapshots = events.filter((event) => event.type === 'UserUpsertedEvent');
      const phones = new Map(snapshots.map((event) => [event, toE164(event.payload.PhoneNumber, phoneRegion)]));
      const moving = (...moves: (Move | undefined)[]) => [
        ...new Set(
          events
            .filter((event) => moves.includes(moveOf(event)))
            .flatMap(({ payload }) => stored.get(payload.Id)?.id ?? []),
        ),
      ];
      const newIds = snapshots.map(({ payload }) => payload.Id).filter((id) => !stored.has(id));
      const access = new AccessBook(sql);
      const [phoneBook, companies, start] = await Promise.all([
        PhoneBook.load(sql, rows, phones.values()),
        readCompanies(sql, snapshots),
        newIds.length > 0 ? readStart(sql, newIds) : undefined,
        access.loadAssignments(moving('delete')),
        access.loadSessions(moving('block', 'delete')),
      ]);

      const changed = new Map<string, User>();
      const audit: BlockAuditRow[] = [];
      const syncStates = new SyncStates('User');
      const userOf = ({ payload: { Id } }: UserEvent) => changed.get(Id) ?? stored.get(Id);

      return {
        read(event) {
          const user = userOf(event);
          const account = user && {
            user,
            sessions: access.sessionsOf(user.id),
            assignments: access.assignmentsOf(user.id),
            events: [],
          };
          if (missesBlock(event, user)) return { account, missesBlock: true };
          if (event.type !== 'UserUpsertedEvent') return { account };
          const phone = phones.get(event);
          return {
            account,
            company: companies.get(event.payload.TenantId),
            phone,
            phoneHolderId: phone ? phoneBook.holderOf(phone) : undefined,
            start:
              user || !start
                ? undefined
                : {
                    roleId: start.roleId,
                    version: start.version,
                    assignmentId: randomUUID(),
                    pin: start.blocks.get(event.payload.Id),
                  },
          };
        },
        keep({ account, sync }, event) {
          if (sync) syncStates.keep(sync, event);
          if (!account) return;
          audit.push(...talentAudit(userOf(event), account.user, event.messageId));
          phoneBook.keep(userOf(event), account.user);
          changed.set(event.payload.Id, account.user);
          access.keep(account.events);
        },
        async save() {
          const isStored = (user: User) => stored.has(user.external_talent_user_id);
          // Each sends its statements before it first waits, so they run in this order and share a round trip.
          // An `await` here would keep the batch's users alive while Postgres writes them.
          return Promise.all([
            phoneBook.freeHandedOver(),
            changedUsers.update(sql, [...changed.values()].filter(isStored)),
            newUsers.insert(sql, [...changed.values()].filter((user) => !isStored(user)).map(withOrigin)),
            access.save(),
            blockAudit.insert(sql, audit),
            syncStates.save(sql),
          ]).then(nothing);
        },
      };
    },
  };
}

async function readCompanies(sql: Sql, snapshots: readonly UserSnapshot[]) {
  const tenantIds = [...new Set(snapshots.map(({ payload }) => payload.TenantId))];
  const rows =
    tenantIds.length === 0
      ? []
      : await sql.query<{ tenant_id: string | null; id: string; status: string }>(
          `SELECT external_talent_tenant_id AS tenant_id, id, status FROM identity.companies
           WHERE external_talent_tenant_id = ANY($1::uuid[])`,
          [tenantIds],
        );
  return new Map(rows.map((company) => [company.tenant_id, company]));
}

async function readStart(sql: Sql, ids: readonly string[]) {
  const [[role], version, blocks] = await Promise.all([
    sql.query<{ id: string }>('SELECT id FROM identity.roles WHERE code = $1 AND company_id IS NULL', [DEFAULT_ROLE]),
    readVersionFloor(sql),
    blocksOfLostUsers(sql, ids),
  ]);
  return role && { roleId: role.id, version, blocks };
}

function withOrigin(user: User) {
  return {
    ...user,
    contacts_managed_by: 'TalentSync',
    registered_via: 'TalentSync',
    sync_source: 'TalentIdentity',
    created_by: SERVICE_ID,
  };
}
