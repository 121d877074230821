import type { Database } from '../../core/database.ts';
import { postgresPositions } from '../../state/postgres-positions.ts';
import { livesInRedis, type ActiveTopology } from '../config/config.ts';
import { otherStoreText, RECOVERING } from './messages.ts';
import { compare, receiptsOf, relaysIn, type SignedCommit } from './receipt.ts';

/** Why a group's lag does not tell how far the database is behind, if it does not. It changes nothing. */
export async function doubtAboutLag(
  commits: readonly SignedCommit[],
  database: Database,
  topology: ActiveTopology,
): Promise<string | undefined> {
  if (livesInRedis(topology)) return undefined;
  const { name, group } = topology;
  const standing = await postgresPositions(database, name, group).read(relaysIn(receiptsOf(commits)));
  const { isOtherStore, lost } = compare(commits, [], standing);
  if (isOtherStore) return otherStoreText(topology);
  if (lost.length > 0)
    return 'The database is behind the group, as after a restore, and no worker has recovered it yet.';
  return standing.recovery && RECOVERING;
}
