const cleanUps: (() => unknown)[] = [];
afterEach(async () => {
  for (const cleanUp of cleanUps.splice(0).reverse()) await cleanUp();
});

/** Runs after the present test, passed or failed: the last one registered, first. */
export function afterTest(...steps: (() => unknown)[]): void {
  cleanUps.push(...steps);
}
