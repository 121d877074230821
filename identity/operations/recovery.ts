/**
 * After a restore the topologies catch up and publish nothing, so consumers pass through no old state. Then what
 * consumers hold is compared with the database: a block goes back into the database, and all else goes out to them.
 */
import type { Context, Sql, Topology } from '../../index.ts';
import { ACCESS, COMPANIES, USERS } from '../topics.ts';
import { compare } from './differences.ts';
import { keepBlocksForUndo, repeatLostBlocks, repeatLostSuspensions } from './lost-blocks.ts';
import { followPublished, HELD, type PublishedTopic } from './published.ts';
import { lockOutWriters, raiseVersions } from './raise-versions.ts';
import { SOURCES } from './republish.ts';

type Recovery = NonNullable<Topology['recovery']>;

const IDS_IN_LOG = 100;

export const talentSyncRecovery: Recovery = {
  withholdsEvents: true,
  async run(sql, context) {
    const readOn = await readTopics(sql, context, [USERS, COMPANIES, ACCESS]);
    const companies = await compare(sql, COMPANIES);
    const users = await compare(sql, USERS);
    const access = await compare(sql, ACCESS);

    await lockOutWriters(sql);
    const published = await readOn();
    await keepBlocksForUndo(sql);
    const repeated = { ...(await repeatLostBlocks(sql)), companies: await repeatLostSuspensions(sql) };
    for (const differences of [companies, users, access]) await differences.settle();
    const { floor } = await raiseVersions(sql, { published });
    const republished = {
      companies: await companies.publish(context.config),
      users: await users.publish(context.config),
      access: await access.publish(context.config),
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
    const readOn = await readTopics(sql, context, [ACCESS]);
    // A user who holds nothing has nothing to revoke, and may have been archived since the backup.
    const differences = await compare(sql, ACCESS, ({ standing }) => standing === 'Empty');
    await lockOutWriters(sql);
    const published = await readOn();
    await differences.settle();
    const { floor } = await raiseVersions(sql, { published, accessOnly: true });
    const access = await differences.publish(context.config);
    context.logger.info(
      { floor: Number(floor), republished: { access } },
      'compared the published topics with the database',
    );
  },
};

/** Resolves to a function that adds what writers have published since, and resolves to the highest version of all. */
async function readTopics(sql: Sql, context: Context, topics: readonly PublishedTopic[]) {
  const readers: (() => Promise<bigint>)[] = [];
  for (const topic of topics) readers.push(await followPublished(sql, context, topic));
  const readOn = async () => {
    let published = 0n;
    for (const read of readers) {
      const highest = await read();
      if (highest > published) published = highest;
    }
    return published;
  };
  await readOn();
  return readOn;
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
