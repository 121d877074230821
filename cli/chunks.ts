export function* inChunks<Item>(items: Iterable<Item>, size: number): Generator<Item[]> {
  let chunk: Item[] = [];
  for (const item of items) {
    if (chunk.push(item) < size) continue;
    yield chunk;
    chunk = [];
  }
  if (chunk.length > 0) yield chunk;
}

/** Takes the first chunk now, so that an input that is missing or refused is reported before any output is emptied. */
export async function begun<Chunk>(chunks: AsyncIterable<Chunk> | Iterable<Chunk>): Promise<AsyncIterable<Chunk>> {
  const rest = (async function* () {
    yield* chunks;
  })();
  const first = await rest.next();
  return (async function* () {
    if (!first.done) yield first.value;
    yield* rest;
  })();
}
