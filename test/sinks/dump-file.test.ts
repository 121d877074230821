import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as fc from 'fast-check';
import kafkajs from 'kafkajs';
import { UsageError } from '../../core/errors.ts';
import { DumpFile } from '../../sinks/dump-file.ts';
import { readDumps } from '../../sources/dump/read-dumps.ts';
import { scratchDirectory } from '../services/scratch.ts';

const folder = scratchDirectory('dump-file');
const path = join(folder, 'out.jsonl');

async function readBack() {
  const onUnreadable = (problem) => expect(problem).toBeUndefined();
  return (await Array.fromAsync(readDumps([path], { onUnreadable }))).flat();
}

test("a record is in the file, in kcat's form, when its send resolves", async () => {
  const dump = await DumpFile.create(path, { partitioner: 'crc32' });
  await dump.send('t', [{ key: 'k', value: '{"Name":"Дом"}', headers: [['MessageId', '1']], timestamp: 5 }]);
  expect(readFileSync(path, 'utf8')).toBe(
    '{"topic":"t","partition":1,"offset":0,"ts":5,"headers":["MessageId","1"],"key":"k","payload":"{\\"Name\\":\\"Дом\\"}"}\n',
  );
  await dump.close();
});

test('sends at the same time get the partitions of a Java client, and rising offsets', async () => {
  const dump = await DumpFile.create(path);
  const records = Array.from({ length: 100 }, (_, index) => ({ key: `key-${index}`, value: null, headers: [] }));
  await Promise.all([dump.send('a', records), dump.send('b', records), dump.send('a', records), dump.close()]);

  const written = await readBack();
  const java = kafkajs.Partitioners.DefaultPartitioner();
  const partitionMetadata = [0, 1, 2, 3, 4, 5].map((partitionId) => ({ partitionId, leader: 1 }));
  expect(written).toHaveLength(300);
  expect(written.map(({ partition }) => partition)).toEqual(
    written.map((message) => java({ partitionMetadata, message })),
  );
  for (const group of Map.groupBy(written, ({ topic, partition }) => topic + partition).values()) {
    expect(group.map(({ offset }) => offset)).toEqual([...group.keys()]);
  }
});

test('any bytes come back as they were', async () => {
  const text = fc.string({ unit: 'binary' });
  const content = fc.oneof(fc.uint8Array(), text, fc.constant('\uFEFF{}')).map((given) => Buffer.from(given));
  const bytes = fc.option(content);
  const record = fc.record(
    {
      topic: fc.constant('t'),
      partition: fc.nat(),
      offset: fc.nat(),
      timestamp: fc.nat(),
      key: bytes,
      value: bytes,
      headers: fc.array(fc.tuple(text, bytes), { maxLength: 3 }),
    },
    { noNullPrototype: true },
  );
  const records = await fc.sample(record, { seed: 1, numRuns: 500 });
  const dump = await DumpFile.create(path);
  await dump.write(records);
  await dump.close();
  expect(await readBack()).toEqual(records);
});

test('a path that cannot be written is refused', async () => {
  const attempt = DumpFile.create(join(folder, 'missing', 'out.jsonl'));
  await expect(attempt).rejects.toThrow(UsageError);
  await expect(attempt).rejects.toThrow(/out.jsonl: no such file or directory$/);
});

test('a dump that is being read is not overwritten', async () => {
  writeFileSync(path, 'precious');
  await expect(DumpFile.create(path, { inputs: ['-', `${folder}/./out.jsonl`] })).rejects.toThrow('also being read');
  expect(readFileSync(path, 'utf8')).toBe('precious');
});
