import { z } from 'zod';
import type { Sql, StreamRecord } from '../../index.ts';
import { guid } from '../model/guid.ts';

/** A block that PIN made and published, and that the database does not hold. No Talent event will bring it back. */
export interface LostBlock {
  readonly userId: string;
  readonly reason: string;
  readonly blockedAt: string;
  /** If not, the backup lacks the user, or holds an older block that the sync may lift: let the sync catch up first. */
  readonly blockableNow: boolean;
}

const publishedEvent = z.union([
  z.object({ UserId: guid, Version: z.number(), Reason: z.string(), BlockedAt: z.string() }),
  z.object({ UserId: guid, Version: z.number(), Status: z.string() }),
]);

/** Compares the records of the published users topic, in their order, with the database. */
export async function findLostBlocks(sql: Sql, published: AsyncIterable<StreamRecord[]>): Promise<LostBlock[]> {
  const standing = new Map<string, { reason: string; blockedAt: string; version: number; lifted: boolean }>();
  for await (const records of published) {
    for (const event of records.flatMap((record) => readEvent(record) ?? [])) {
      const block = standing.get(event.UserId);
      // The relay may send an event again, after newer ones.
      if (block && event.Version <= block.version) continue;
      const version = event.Version;
      if ('Reason' in event && event.Reason !== 'TalentBlocked')
        standing.set(event.UserId, { reason: event.Reason, blockedAt: event.BlockedAt, version, lifted: false });
      else if (block && !('Status' in event && event.Status === 'Blocked'))
        standing.set(event.UserId, { ...block, version, lifted: true });
    }
  }
  const blocks = [...standing].filter(([, { lifted }]) => !lifted);
  const rows = await sql.query<{ id: string; status: string; blocked_at: Date | null }>(
    'SELECT id, status, blocked_at FROM identity.users WHERE id = ANY($1::uuid[])',
    [blocks.map(([id]) => id)],
  );
  const users = new Map(rows.map((user) => [user.id, user]));
  return blocks.flatMap(([userId, { reason, blockedAt }]) => {
    const user = users.get(userId);
    const blocked = user?.status === 'Blocked';
    if (user?.status === 'Archived' || (blocked && Number(user.blocked_at) >= Date.parse(blockedAt))) return [];
    return { userId, reason, blockedAt, blockableNow: user !== undefined && !blocked };
  });
}

function readEvent({ value }: StreamRecord) {
  try {
    return publishedEvent.safeParse(JSON.parse(String(value))).data;
  } catch {
    return undefined;
  }
}
