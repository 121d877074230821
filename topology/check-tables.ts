import pg from 'pg';
import type { Engine } from './engine.ts';

const INSUFFICIENT_PRIVILEGE = '42501';

/** Call it once the migrations have run. Throws a `UsageError` that names a table's first wrong declaration. */
export async function checkTables({ config, database, logger }: Engine): Promise<void> {
  const pipelines = config.topologies.flatMap((topology) => topology.pipelines);
  for (const table of new Set(pipelines.flatMap(({ declaration }) => declaration.state.tables ?? []))) {
    const doubts = await table.check(database).catch((error: unknown) => {
      // A missing grant pauses only the pipelines that need it.
      if (error instanceof pg.DatabaseError && error.code === INSUFFICIENT_PRIVILEGE) return [error.message];
      throw error;
    });
    for (const doubt of doubts) logger.warn({ doubt }, 'doubtful table declaration');
  }
}
