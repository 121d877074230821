/**
 * After a restore the topologies catch up and publish nothing, so consumers pass through no old state. Then what
 * consumers hold is compared with the database: a block goes back into the database, and all else goes out to them.
 */
import type { Context, Sql, Topology } from '../../index.ts';
import { ACCESS, COMPANIES, USERS } from '../topics.ts';
import { hold, readEvent, type Held } from './held.ts';
import { repeatLostBlocks, repeatLostSuspensions } from './lost-blocks.ts';
import { pagesOf } from './pages.ts';
import { HELD, heldOf, readPublished, type PublishedTopic } from './published.ts';
import { raiseVersions } from './raise-versions.ts';
import { republish, SOURCES, type Announcement } from './republish.ts';

type Recovery = NonNullable<Topology['recovery']>;

const IDS_IN_LOG = 100;

export const talentSyncRecovery: Recovery = {
  withholdsEvents: true,
  async run(sql, context) {
    let published = 0n;
    for (const topic of [USERS, COMPANIES, ACCESS] as const) {
      const highest = await readPublished(sql, context, topic);
      if (highest > published) published = highest;
    }
    const { floor } = await raiseVersions(sql, { published });
    const repeated = { ...(await repeatLostBlocks(sql)), companies: await repeatLostSuspensions(sql) };
    const republished = {
      companies: await publishDifferences(sql, context, COMPANIES),
      users: await publishDifferences(sql, context, USERS),
      access: await publishDifferences(sql, context, ACCESS),
    };
    await warnOfMissing(sql, context, USERS, 'users');
    await warnOfMissing(sql, context, COMPANIES, 'companies');
    context.logger.info(
      { floor: Number(floor), repeated, republished },
      'compared the published topics with the database',
    );
  },
};

/** The Talent sync may still be behind, in another worker. So users and companies are left to its recovery. */
export const chessboardScopesRecovery: Recovery = {
  withholdsEvents: true,
  async run(sql, context) {
    const published = await readPublished(sql, context, ACCESS);
    const { floor } = await raiseVersions(sql, { published, accessOnly: true });
    // A user who holds nothing has nothing to revoke, and may have been archived since the backup.
    const access = await publishDifferences(sql, context, ACCESS, ({ standing }) => standing === 'Empty');
    context.logger.info(
      { floor: Number(floor), republished: { access } },
      'compared the published topics with the database',
    );
  },
};

/** A row of which the topic has no snapshot left counts as different. */
async function publishDifferences(
  sql: Sql,
  { config }: Context,
  topic: PublishedTopic,
  leave: (held: Held) => boolean = () => false,
): Promise<number> {
  let count = 0;
  for await (const page of await pagesOf<{ id: string }>(sql, `SELECT id FROM ${SOURCES[topic].table}`)) {
    const ids = page.map(({ id }) => id);
    const known = await heldOf(sql, topic, ids);
    count += await republish(sql, config, topic, ids, (announcement) => {
      const held = known.get(announcement.id);
      return !held || !(leave(held) || agrees(held, announcement));
    });
  }
  return count;
}

function agrees(held: Held, { events }: Announcement): boolean {
  const told = events.flatMap(({ type, payload }) => readEvent(type, payload, 0, null) ?? []);
  const due = told.reduce<Held | undefined>(hold, undefined);
  return due?.snapshot === held.snapshot && due.status === held.status && due.reason === held.reason;
}

/** No event removes a key from a replica, so these are for a person to settle. */
async function warnOfMissing(sql: Sql, { logger }: Context, topic: PublishedTopic, what: string): Promise<void> {
  const rows = await sql.query<{ id: string; standing: string; missing: number }>(
    `SELECT id, standing, (count(*) OVER ())::integer AS missing FROM ${HELD[topic]} AS held
     WHERE standing <> 'Archived' AND NOT EXISTS (SELECT FROM ${SOURCES[topic].table} WHERE id = held.id)
     ORDER BY standing <> 'Blocked', id LIMIT ${IDS_IN_LOG}`,
  );
  if (!rows[0]) return;
  const idsOf = (wanted: string) => rows.filter(({ standing }) => standing === wanted).map(({ id }) => id);
  logger.warn(
    { missing: rows[0].missing, blocked: idsOf('Blocked'), others: idsOf('Open') },
    `consumers know ${what} that the database lacks`,
  );
}
