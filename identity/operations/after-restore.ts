import type { Context } from '../../index.ts';
import { USERS } from '../topics.ts';
import { findLostPinBlocks } from './lost-blocks.ts';
import { readPublished } from './published.ts';
import { raiseVersions } from './raise-versions.ts';

/** Shows the blocks that the recovery will repeat, and raises the versions at once, so that a new block is not dropped. */
export async function afterRestore(context: Context, from: Date | undefined) {
  const { published, lost } = await context.database.longTransaction(async (sql) => ({
    published: await readPublished(sql, context, USERS, from),
    lost: await findLostPinBlocks(sql),
  }));
  const lostBlocks = lost.map(({ id, reason, at, status }) => ({
    userId: id,
    reason,
    blockedAt: at.toISOString(),
    blockableNow: status !== null && status !== 'Blocked',
  }));
  const rows = lostBlocks.map(({ userId, reason, blockedAt }) => ({
    USER: userId,
    REASON: reason,
    'BLOCKED AT': blockedAt,
  }));
  const intent = [
    'First raise the versions of every user and company above all that was published.',
    'Once the workers have caught up, they repeat the lost blocks and publish what consumers lack.',
  ];
  return {
    json: { raisesVersions: true, lostBlocks },
    text: [...intent, '', { title: 'Blocks made in PIN that the database lacks', rows }],
    async run() {
      const raised = await context.database.longTransaction((sql) => raiseVersions(sql, { published }));
      const { floor, users, companies } = raised;
      return {
        json: { raised },
        text: [`Raised the versions to ${floor} (users: ${users}, companies: ${companies}).`],
      };
    },
  };
}
