import type { Context } from '../../index.ts';
import { USERS } from '../topics.ts';
import { findLostBlocks } from './lost-blocks.ts';
import { raiseVersions } from './raise-versions.ts';

/** Consumers have seen versions that the backup lacks, and no Talent event brings back a block made in PIN. */
export async function afterRestore({ database, readTopic }: Context, from: Date | undefined) {
  const lostBlocks = await findLostBlocks(database, readTopic(USERS, { from }));
  const rows = lostBlocks.map(({ userId, reason, blockedAt, blockableNow }) => ({
    USER: userId,
    REASON: reason,
    'BLOCKED AT': blockedAt,
    'RUN `user block`': blockableNow ? 'before the workers start' : 'once the lag is 0',
  }));
  const intent = 'First raise the versions of every user and company above all that was published.';
  return {
    json: { raisesVersions: true, lostBlocks },
    text: [intent, '', { title: 'Blocks made in PIN that the database lacks', rows }],
    async run() {
      const raised = await database.longTransaction(raiseVersions);
      const { floor, users, companies } = raised;
      return {
        json: { raised },
        text: [`Raised the versions to ${floor} (users: ${users}, companies: ${companies}).`],
      };
    },
  };
}
