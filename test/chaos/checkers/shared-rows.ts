// What another program has committed is neither overwritten nor decided without.
import { firstDeliveries, type History } from '../history.ts';
import { LIST_PRICE, SALES, SHOPS, TAKINGS, wantsSign } from '../workloads/store.ts';
import { differences } from './differences.ts';

/** A till holds what was taken and paid in, less what it held each time that it was deleted. */
export function* exactTills({ input, shared: { tills, tillMoves } }: History) {
  const due = new Map<string, number>(tills.map(({ key }) => [key, 0]));
  const taken = firstDeliveries(input, TAKINGS).map(({ key, value }) => ({ key, cents: JSON.parse(value!).cents }));
  for (const { key, cents } of [...taken, ...tillMoves]) due.set(key, (due.get(key) ?? 0) + cents);
  const held = new Map(tills.map(({ key, cents }) => [key, cents]));
  for (const [key, cents] of due)
    if ((held.get(key) ?? 0) !== cents) yield `till ${key} holds ${held.get(key) ?? 'nothing'}, not ${cents}`;
}

/** Each sale is charged by the tag as it was when the sale committed, or at the list price if there was none then. */
export function currentPrices({ input, shared: { shelves, tagChanges } }: History) {
  const changes = Map.groupBy(tagChanges, ({ key }) => key);
  const sales = input.filter(({ topic }) => topic === SALES);
  const due = [...Map.groupBy(sales, ({ key }) => key)].map(([key, own]) => {
    const priceOf = (turn: number) => changes.get(key)?.findLast(({ sold }) => sold <= turn)?.price ?? LIST_PRICE;
    return { key, sold: own.length, charged: own.reduce((sum, _, turn) => sum + priceOf(turn), 0) };
  });
  return differences('shelf', shelves, due);
}

/** A check follows each change to a sign, so none stays unlit, missing or unwanted. */
export function signsMended({ shared: { signs } }: History) {
  return differences(
    'sign',
    signs,
    SHOPS.filter(wantsSign).map((key) => ({ key, lit: true })),
  );
}

/** A version that the other program has raised never falls below that again. */
export function* versionsKept({ shared: { raises, versions } }: History) {
  const final = new Map(versions.map(({ key, version }) => [key, version]));
  for (const [key, own] of Map.groupBy(raises, (raise) => raise.key)) {
    for (const [turn, { stored }] of own.entries()) {
      const next = own[turn + 1]?.found ?? final.get(key) ?? 0;
      if (next < stored) yield `${key} was raised to version ${stored}, and then had ${next}`;
    }
  }
}

export const sessionsRevoked = ({ shared }: History) =>
  shared.outlived.map((userId) => `${userId} was shut out, and had an Active session`);
