import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { generateEvents } from '../../../identity/samples/generate.ts';
import { Mask } from '../../../identity/samples/mask.ts';
import { DumpFile } from '../../../sinks/dump-file.ts';
import { partitionOf } from '../../../kafka/partition-of.ts';
import { scratchDirectory } from '../../services/scratch.ts';
import { runCli } from '../../support/cli.ts';

const folder = scratchDirectory('dumps-replayed');

const generate = (options) => [
  ...generateEvents({ partitionOf: (key, count) => partitionOf(key, count, 'murmur2'), ...options }),
];

/** Each record's last outcome, by position. */
async function replay(records): Promise<Record<string, string>> {
  const [path, outcomes] = [join(folder, 'dump.jsonl'), join(folder, 'outcomes.jsonl')];
  const dump = await DumpFile.create(path);
  await dump.write(records);
  await dump.close();
  expect(await runCli(['replay', path, '--outcomes', outcomes])).toMatchObject({ code: 0 });
  const lines = readFileSync(outcomes, 'utf8').trim().split('\n');
  return Object.fromEntries(
    lines
      .map((line) => JSON.parse(line))
      .map(({ topic, partition, offset, outcome, code }) => [`${topic}/${partition}/${offset}`, code ?? outcome]),
  );
}

test('every event of a clean history applies', async () => {
  const outcomes = Object.values(await replay(generate({ events: 2000 })));
  expect(outcomes).toHaveLength(2000);
  expect(new Set(outcomes)).toEqual(new Set(['created', 'updated', 'status-changed']));
});

test('a masked history has the outcomes of the original', async () => {
  const records = generate({ events: 600, duplicates: 0.05, bad: 0.15, projects: 0.05 });
  const original = await replay(records);
  const mask = new Mask({ secret: Buffer.from('fixed for the test') });
  expect(await replay(records.map((record) => mask.record(record)))).toEqual(original);
  expect(Object.values(original)).toEqual(
    expect.arrayContaining(['created', 'skipped-duplicate', 'MALFORMED_EVENT', 'IDENTITY_SYNC_INVALID_PHONE']),
  );
});
