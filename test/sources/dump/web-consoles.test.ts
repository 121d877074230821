import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { readDumps } from '../../../sources/dump/read-dumps.ts';
import { scratchDirectory } from '../../services/scratch.ts';
import { formatsFixture } from '../../support/schema-registry.ts';

const folder = scratchDirectory('web-consoles');
const exported = (name: string) => JSON.parse(readFileSync(formatsFixture(name), 'utf8'));
const [redpanda, akhq] = [exported('redpanda-console.json'), exported('akhq.json')];

async function read(content: unknown) {
  const path = join(folder, 'export.json');
  writeFileSync(path, JSON.stringify(content, null, 4));
  const problems: string[] = [];
  const chunks = readDumps([path], { topic: 't', onUnreadable: ({ reason }) => problems.push(reason) });
  return { records: (await Array.fromAsync(chunks)).flat(), problems };
}
const withValue = (value) => ({ ...redpanda[0], value: { ...redpanda[0].value, ...value } });

test('both exports give the same records, oldest first however they were listed', async () => {
  const expected = await read(akhq);
  expect(expected.records.map(({ offset, timestamp }) => [offset, timestamp])).toEqual(
    [0, 1, 2, 3].map((offset) => [offset, 1772355600123 + offset * 1000]),
  );
  const listed = akhq.map((each) => ({
    ...each,
    headers: Object.entries(each.headers).map(([key, value]) => ({ key, value })),
  }));
  for (const content of [redpanda, redpanda.toReversed(), akhq.toReversed(), listed])
    expect(await read(content)).toEqual(expected);
});

test('offsets decide within a partition, and times between partitions', async () => {
  const at = (partitionID, offset, timestamp) => ({ ...redpanda[0], partitionID, offset, timestamp });
  const { records } = await read([at(0, 1, 10), at(1, 0, 20), at(0, 0, 30)]);
  expect(records.map(({ partition, offset }) => `${partition}:${offset}`)).toEqual(['0:0', '1:0', '0:1']);
});

test.each([
  ['raw data', withValue({ rawPayload: 'AAAAAAH/', encoding: 'avro' }), Buffer.from('AAAAAAH/', 'base64')],
  ['empty raw data', withValue({ rawPayload: '', payload: [1] }), Buffer.from('[1]')],
  ['an exact number', withValue({ payload: [JSON.rawJSON('9007199254740993')] }), Buffer.from('[9007199254740993]')],
  ["Redpanda's tombstone", withValue({ payload: '', encoding: 'null', isPayloadNull: true, size: 0 }), null],
  ["AKHQ's tombstone", { ...akhq[0], value: undefined }, null],
])('%s is read', async (_, content, value) => {
  const { records, problems } = await read([content]);
  expect([records.map((record) => record.value), problems]).toEqual([[value], []]);
});

test.each([
  [withValue({ payload: '' }), 'left its value out'],
  [withValue({ payload: undefined }), 'left its value out'],
  [withValue({ payload: '\uFFFD', encoding: 'binary' }), 'Include raw data'],
  [withValue({ payload: { Version: 2 ** 53 } }), 'may have rounded'],
  [{ ...akhq[0], truncated: true }, 'cut its value short'],
  [{ ...akhq[0], exceptions: ['Unknown magic byte'] }, 'could not decode'],
  [{ results: akhq }, 'jq .results'],
])('what the console has spoiled is reported (%#)', async (content, reason) => {
  expect(await read([content])).toEqual({ records: [], problems: [expect.stringContaining(reason)] });
});
