import { UsageError, type Context } from '../../../index.ts';
import { talentSyncOptions } from '../../talent-sync/options.ts';
import { toE164 } from '../../talent-sync/phone.ts';
import { talentSync } from '../../talent-sync/topology.ts';

/** The PIN id of the phone's holder, or else of the last Archived user who had it. */
export async function findByPhone({ config, database }: Context, typed: string): Promise<string> {
  const settings = config.topologies.find(({ name }) => name === talentSync.name)?.settings;
  const region = talentSyncOptions.phoneRegion.parse((settings as { phoneRegion?: string } | undefined)?.phoneRegion);
  const phone = toE164(typed, region);
  if (!phone) throw new UsageError('--phone is not a valid number');
  const find = async (condition: string) => {
    const query = `SELECT id FROM identity.users WHERE phone_number = $1 AND ${condition} LIMIT 1`;
    return (await database.longTransaction((sql) => sql.query<{ id: string }>(query, [phone])))[0]?.id;
  };
  const id = (await find(`status <> 'Archived'`)) ?? (await find('true ORDER BY deleted_at DESC NULLS LAST'));
  if (!id) throw new UsageError('No user has this phone; one who is not in PIN yet is found by their Talent id');
  return id;
}
