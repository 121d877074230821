import type { Sql } from '../../core/postgres/database.ts';
import { ALL_WAITING, pile, type Pile } from '../backlog.ts';

/** The events that are held behind one that waits or is a dead letter. `key` may hold personal data. */
export interface HeldPile extends Pile {
  readonly topology: string;
  readonly key: string;
  /** The id and the code of the event that holds them up. */
  readonly behind: string;
  readonly code: string;
  readonly isLetter: boolean;
}

/** The largest piles: of all keys, or of `keys`. */
export function heldPiles(sql: Sql, keys?: readonly string[], limit = 10): Promise<HeldPile[]> {
  return sql.query(
    `SELECT topology, key, held.*, code, is_letter AS "isLetter" FROM (
       SELECT behind, ${pile('since')} FROM ${keys ? 'pin_stream.waiting' : ALL_WAITING}
       WHERE behind IS NOT NULL AND ($1::text[] IS NULL OR key = ANY($1)) GROUP BY 1
     ) AS held, LATERAL (SELECT * FROM pin_stream.waiting WHERE id = held.behind::uuid OFFSET 0) AS holder
     ORDER BY count DESC, 1, 2 LIMIT $2`,
    [keys, limit],
  );
}
