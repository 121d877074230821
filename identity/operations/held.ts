/** What a consumer of a published topic holds of one key, event by event. */
import { hash } from 'node:crypto';
import { z } from 'zod';
import { int64 } from '../../index.ts';
import { guid } from '../model/guid.ts';
import { UserBlockReason, type PUBLISHED_EVENTS } from '../model/published-events.ts';

/** A row of the tables that `readPublished` makes. Times are in epoch milliseconds. */
export interface Held {
  readonly id: string;
  readonly version: number;
  /** `Blocked` stands for a Suspended company too, and `Empty` for a user with no assignment. */
  readonly standing: 'Open' | 'Blocked' | 'Archived' | 'Empty';
  /** A digest of the last snapshot, without its status. Null if it is not known. */
  readonly snapshot: string | null;
  readonly status: string;
  /** When its present standing began. */
  readonly since: number;
  /** When PIN last blocked the user, or 0. */
  readonly pin_blocked: number;
  /** Of the block that stands, unless only a snapshot tells of it. */
  readonly reason: UserBlockReason | null;
  readonly event_id: string | null;
}

/** An event as far as it matters here: a snapshot, or the signal of a block. */
export type Told = Omit<Held, 'since' | 'pin_blocked'> & { readonly at: number };

const STANDINGS = new Map<string, Held['standing']>([
  ['Blocked', 'Blocked'],
  ['Suspended', 'Blocked'],
  ['Archived', 'Archived'],
]);
const digest = (value: unknown) => hash('sha1', JSON.stringify(value), 'base64');
const Version = int64.transform(Number).refine(Number.isSafeInteger);
const time = z.iso.datetime({ offset: true }).transform(Date.parse).optional().catch(undefined);

const snapshot = (key: 'UserId' | 'CompanyId') =>
  z
    .looseObject({ Version, Status: z.string().regex(/^\w*$/).catch('') })
    .transform(({ Version: version, Status: status, ...fields }) => ({
      id: fields[key],
      version,
      status,
      snapshot: digest(fields),
    }));

/** As lenient as consumers are, since other programs publish on these topics too. */
const READERS: Record<
  string,
  z.ZodType<Partial<Omit<Told, 'id'>> & { id: unknown; version: number; status: string }>
> = {
  'pin.identity.user-upserted': snapshot('UserId'),
  'pin.identity.company-upserted': snapshot('CompanyId'),
  'pin.identity.user-blocked': z
    .object({ UserId: z.string(), Version, BlockedAt: time, Reason: UserBlockReason.catch('AdminDecision') })
    .transform((it) => ({
      id: it.UserId,
      version: it.Version,
      status: 'Blocked',
      reason: it.Reason,
      at: it.BlockedAt,
    })),
  'pin.identity.company-suspended': z
    .object({ CompanyId: z.string(), Version, SuspendedAt: time })
    .transform((it) => ({ id: it.CompanyId, version: it.Version, status: 'Suspended', at: it.SuspendedAt })),
  // Its CompanyId says where the change was, and nothing of what the user holds.
  'pin.identity.user-access-changed': z
    .object({ UserId: z.string(), Version, ActiveAssignments: z.array(z.unknown()) })
    .transform((it) => ({
      id: it.UserId,
      version: it.Version,
      status: '',
      snapshot: digest(it.ActiveAssignments.map((each) => JSON.stringify(each)).sort()),
      standing: it.ActiveAssignments.length > 0 ? ('Open' as const) : ('Empty' as const),
    })),
} satisfies Record<keyof typeof PUBLISHED_EVENTS, unknown>;

/** Undefined for what consumers pass over. */
export function readEvent(type: string, payload: unknown, at: number, eventId: string | null): Told | undefined {
  const event = Object.hasOwn(READERS, type) ? READERS[type]!.safeParse(payload).data : undefined;
  const id = event && guid.safeParse(event.id).data;
  if (!id) return undefined;
  const { version, status, standing = STANDINGS.get(status) ?? 'Open', snapshot = null, reason = null } = event;
  return { id, version, status, standing, snapshot, reason, at: event.at ?? at, event_id: eventId };
}

export function hold(held: Held | undefined, told: Told): Held {
  const { at, ...event } = told;
  const before = held?.pin_blocked ?? 0;
  const pin_blocked = told.reason && told.reason !== 'TalentBlocked' ? Math.max(at, before) : before;
  const anew = { ...event, since: at, pin_blocked };
  if (!held) return anew;
  if (told.version <= held.version) {
    // Consumers drop it. It is a repeat, or else a new block by PIN under a version that a restore had freed.
    return pin_blocked > before && held.standing !== 'Archived' ? { ...anew, version: held.version } : held;
  }
  const goesOn =
    told.standing === held.standing && (!told.reason || (told.reason === held.reason && at === held.since));
  const { since, reason, event_id } = goesOn ? held : anew;
  return { ...anew, snapshot: told.snapshot ?? held.snapshot, since, reason, event_id };
}
