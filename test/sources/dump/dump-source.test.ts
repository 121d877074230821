import { setImmediate } from 'node:timers/promises';
import { DumpSource } from '../../../sources/dump/dump-source.ts';

const at = (topic, partition, offset) => ({ topic, partition, offset });

function start(chunks, onPush = (_feed) => {}) {
  const seen = { read: 0, closed: false, feeds: [], pushes: [], revoked: 0 };
  async function* read() {
    try {
      for (const chunk of chunks) {
        seen.read++;
        if (chunk instanceof Error) throw chunk;
        yield chunk;
      }
    } finally {
      seen.closed = true;
    }
  }
  const source = new DumpSource(read());
  source.start((feed) => {
    if (feed.topic === 'unknown') throw new Error('nobody reads it');
    seen.feeds.push(feed);
    return {
      push(records, next) {
        seen.pushes.push(
          `${feed.topic}/${feed.partition}: ${records.map(({ offset }) => offset).join()} → ${next.offset}`,
        );
        onPush(feed);
      },
      revoke: () => seen.revoked++,
    };
  });
  return { source, seen };
}

test('gives each partition one feed, and its records in order', async () => {
  const { source, seen } = start([[at('a', 0, 0), at('a', 1, 5), at('b', 0, 0), at('a', 0, 2)], [at('a', 0, 3)]]);
  await source.finished;
  expect(seen.feeds).toHaveLength(3);
  expect(seen.pushes).toEqual(['a/0: 0,2 → 3', 'a/1: 5 → 6', 'b/0: 0 → 1', 'a/0: 3 → 4']);
});

test('reads nothing while any feed is paused', async () => {
  const { source, seen } = start([[at('a', 0, 0), at('a', 1, 0)], []], (feed) => feed.pause());
  await setImmediate();
  seen.feeds[0].resume();
  await setImmediate();
  expect(seen.read).toBe(1);
  seen.feeds[1].resume();
  await source.finished;
  expect(seen.read).toBe(2);
});

test('stopping ends the reading and revokes the feeds', async () => {
  const { source, seen } = start([[at('a', 0, 0)], [at('a', 0, 1)]], (feed) => feed.pause());
  await setImmediate();
  await source.stop();
  await source.finished;
  await setImmediate();
  expect(seen).toMatchObject({ read: 1, closed: true, revoked: 1, pushes: ['a/0: 0 → 1'] });
});

test("fails with the reader's error", async () => {
  await expect(start([[at('a', 0, 0)], new Error('bad disk')]).source.finished).rejects.toThrow('bad disk');
});

test('pushes nothing of a chunk in which a topic is refused', async () => {
  const { source, seen } = start([[at('a', 0, 0), at('unknown', 0, 0)]]);
  await expect(source.finished).rejects.toThrow('nobody reads it');
  expect(seen).toMatchObject({ pushes: [], closed: true });
});
