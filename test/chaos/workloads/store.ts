/**
 * Rows that a worker shares with another program, whose statements are here too. What that program did is noted in the
 * same transaction, so a restore takes back both. No trigger watches these tables, since one changes how a batch writes.
 */
import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import { apply, decode, dedupe, pipeline, rows, table, topology, type EventOf, type Random } from '../../../index.ts';
import type { Sent } from '../history.ts';

export const [TAKINGS, SALES, SIGNS] = ['chaos.takings.v1', 'chaos.sales.v1', 'chaos.signs.v1'] as const;
export const SHOPS = Array.from({ length: 120 }, (_, index) => `shop-${index}`);
/** Where a shop has no price tag. */
export const LIST_PRICE = 1;

const sql = `CREATE TABLE tills (key text PRIMARY KEY, cents integer NOT NULL);
  CREATE TABLE till_moves (key text NOT NULL, cents integer NOT NULL);
  CREATE TABLE shelves (key text PRIMARY KEY, sold integer NOT NULL, charged integer NOT NULL);
  CREATE TABLE tags (key text PRIMARY KEY, price integer NOT NULL);
  CREATE TABLE tag_changes (turn serial, key text NOT NULL, sold integer NOT NULL, price integer);
  CREATE TABLE signs (key text PRIMARY KEY, lit boolean NOT NULL)`;
const tills = table({ name: 'tills', key: 'key', columns: { key: 'text', cents: 'integer' } });
const shelves = table({ name: 'shelves', key: 'key', columns: { key: 'text', sold: 'integer', charged: 'integer' } });
const tags = table({ name: 'tags', key: 'key', columns: { key: 'text', price: 'integer' } });
const signs = table({ name: 'signs', key: 'key', columns: { key: 'text', lit: 'boolean' } });

const sale = z.object({});
const shopOf = ({ key }: EventOf<typeof sale>) => key;

/** Every other shop is to have a lit sign, and the rest none. */
export const wantsSign = (shop: string) => SHOPS.indexOf(shop) % 2 === 0;

export const store = topology({
  name: 'store',
  group: 'store',
  deadLetterTopic: 'chaos.store-dlq.v1',
  migrations: { name: 'store', steps: [{ sql }] },
  pipelines: [
    // Both add to one column.
    pipeline(TAKINGS, { state: tills }, (records$) =>
      records$.pipe(
        decode(z.object({ cents: z.int32() })),
        dedupe(),
        apply(({ key, payload }, till) => ({
          outcome: 'taken',
          state: { key: key!, cents: (till?.cents ?? 0) + payload.cents },
        })),
      ),
    ),
    // The rule only reads the tag, or finds it missing.
    pipeline(SALES, { state: rows({ shelf: [shelves, shopOf], tag: [tags, shopOf] }) }, (records$) =>
      records$.pipe(
        decode(sale),
        apply(({ key }, { shelf = { key: key!, sold: 0, charged: 0 }, tag }) => ({
          outcome: 'sold',
          state: { shelf: { ...shelf, sold: shelf.sold + 1, charged: shelf.charged + (tag?.price ?? LIST_PRICE) } },
        })),
      ),
    ),
    // The rule writes nothing if it believes that all is in order.
    pipeline(SIGNS, { state: signs }, (records$) =>
      records$.pipe(
        decode(z.object({})),
        apply(({ key }, sign) => {
          if (wantsSign(key!) ? sign?.lit : !sign) return { outcome: 'no-op' };
          return { outcome: 'mended', state: wantsSign(key!) ? { key: key!, lit: true } : null };
        }),
      ),
    ),
  ],
});

export function* takings(random: Random): Generator<Sent> {
  for (let index = 0; ; index++) {
    const value = JSON.stringify({ cents: 1 + random.below(1000) });
    yield { topic: TAKINGS, key: random.pick(SHOPS), headers: { MessageId: `taking-${index}` }, value };
  }
}

export function* sales(random: Random): Generator<Sent> {
  for (let index = 0; ; index++)
    yield { topic: SALES, key: random.pick(SHOPS), headers: { MessageId: `sale-${index}` }, value: '{}' };
}

export const signCheck = (key: string): Sent => ({
  topic: SIGNS,
  key,
  headers: { MessageId: randomUUID() },
  value: '{}',
});

/** The other program's transactions on the shop `$1`. */
export const OTHERS = {
  tills: [
    [
      `WITH noted AS (INSERT INTO till_moves VALUES ($1, 7))
       INSERT INTO tills VALUES ($1, 7) ON CONFLICT (key) DO UPDATE SET cents = tills.cents + 7`,
    ],
    [
      `WITH emptied AS (DELETE FROM tills WHERE key = $1 RETURNING *) INSERT INTO till_moves SELECT key, -cents FROM emptied`,
    ],
  ],
  // Each takes a lock that a sale needs, and only then reads how many there have been. No lock holds a missing tag, so
  // the shelf's stands in for it.
  tags: [
    'UPDATE tags SET price = price % 100 + 2 WHERE key = $1',
    'DELETE FROM tags WHERE key = $1',
    `INSERT INTO tags SELECT key, 50 FROM shelves WHERE key = $1 FOR SHARE ON CONFLICT DO NOTHING`,
  ].map((change) => [
    change,
    `INSERT INTO tag_changes (key, sold, price)
     SELECT key, sold, price FROM shelves LEFT JOIN tags USING (key) WHERE key = $1`,
  ]),
  /** These change only a sign that is in order, so no later check hides that one was passed over. */
  wantedSigns: [['UPDATE signs SET lit = false WHERE key = $1 AND lit'], ['DELETE FROM signs WHERE key = $1 AND lit']],
  unwantedSigns: [['INSERT INTO signs VALUES ($1, true) ON CONFLICT DO NOTHING']],
};
