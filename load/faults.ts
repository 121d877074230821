import type { Arrivals } from './arrivals.ts';
import { sum } from './readings.ts';
import type { Rig } from './rig.ts';

/** What a finished run got wrong, a sentence each. */
export async function findFaults(
  { database, scratch, deadLetterTopics }: Rig,
  { withoutOutcome, published, arrivals }: { withoutOutcome: number; published: number; arrivals: Arrivals },
): Promise<string[]> {
  const [letters] = await database.query<{ count: bigint }>('SELECT count(*) FROM pin_stream.dead_letters');
  const sentLetters = sum((await scratch.admin.offsets(deadLetterTopics, 'latest')).map(({ offset }) => offset));
  const counts = {
    'records with no outcome': withoutOutcome,
    'outgoing events that did not arrive': published - arrivals.events,
    'outgoing events behind a higher Version of their key': arrivals.outOfOrder,
    'dead letters that are not in a DLQ topic': Number(letters?.count) - sentLetters,
  };
  return Object.entries(counts).flatMap(([fault, count]) => (count > 0 ? [`${fault}: ${count}`] : []));
}
