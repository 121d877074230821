import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import * as fc from 'fast-check';
import { UsageError } from '../../../core/errors.ts';
import { DumpParser } from '../../../sources/dump/dump-parser.ts';
import { MAX_RECORD_BYTES } from '../../../sources/dump/piece.ts';
import { readDumps } from '../../../sources/dump/read-dumps.ts';
import { scratchDirectory } from '../../services/scratch.ts';

const TOPIC = 'talent.identity.tenants.v1';
const FORMS = ['kcat.jsonl', 'kcat-through-jq.json', 'rpk.json', 'kaf.jsonl', 'kafkactl.json', 'console-consumer.txt'];
const folder = scratchDirectory('dumps');

const fixture = (name) => join('test/fixtures/dumps', name);
const textOf = (name) => readFileSync(fixture(name), 'utf8');
const line = (offset, fields = {}) => JSON.stringify({ topic: 't', partition: 0, offset, payload: '{}', ...fields });

let saved = 0;
function save(content) {
  const path = join(folder, `${saved++}.dump`);
  writeFileSync(path, content);
  return path;
}

async function read(paths, topic?) {
  const problems = [];
  const onUnreadable = ({ line, reason }) => problems.push(`${line}: ${reason}`);
  const records = (await Array.fromAsync(readDumps([paths].flat(), { topic, onUnreadable }))).flat();
  return { records, problems, offsets: records.map(({ offset }) => offset) };
}

const expected = textOf('kcat.jsonl')
  .trim()
  .split('\n')
  .map((text) => JSON.parse(text))
  .map(({ offset, ts, key, payload, headers }) => ({
    topic: TOPIC,
    partition: 0,
    offset,
    timestamp: ts,
    key: Buffer.from(key),
    value: Buffer.from(payload),
    headers: [0, 2, 4].map((at) => [headers[at], Buffer.from(headers[at + 1])]),
  }));

describe.each(FORMS)('%s', (name) => {
  test.each([
    ['as it is', (text) => text],
    ['gzipped', (text) => gzipSync(text)],
    ['with a byte order mark and CRLF', (text) => `\uFEFF${text.replaceAll('\n', '\r\n')}`],
    ['with blank lines', (text) => `\n \n${text.replaceAll('\n', '\n\n')}`],
    ['without the last line break', (text) => text.trimEnd()],
  ])('gives the four records %s', async (_, change) => {
    const { records, problems } = await read(save(change(textOf(name))), TOPIC);
    expect(problems).toEqual([]);
    expect(records).toEqual(expected);
  });

  test("reports a tool's status lines and reads the rest", async () => {
    const text = `[2026-03-01 12:00:00,000] WARN slow\n{"level":"info"}\n${textOf(name)}% Reached end of topic\n`;
    const { records, problems } = await read(save(text), TOPIC);
    expect(records).toEqual(expected);
    expect(problems.map((problem) => parseInt(problem))).toEqual([1, 2, text.split('\n').length - 1]);
  });

  test('reads the same wherever the chunks are cut', () => {
    const bytes = Buffer.from(`\uFEFF${textOf(name)}junk\n{"topic":\n${textOf(name)}`);
    const parse = (size) => {
      const parser = new DumpParser();
      const entries = [];
      for (let at = 0; at < bytes.length; at += size) entries.push(...parser.push(bytes.subarray(at, at + size)));
      return JSON.stringify([...entries, ...parser.end()]);
    };
    const whole = parse(bytes.length);
    for (const size of [1, 2, 7, 63, 64, 65, 500]) expect(parse(size)).toBe(whole);
  });
});

describe('a record that cannot be read', () => {
  test('is reported with its file and line', async () => {
    const problems = [];
    const file = fixture('cut-short.jsonl');
    const chunks = await Array.fromAsync(readDumps([file], { onUnreadable: (problem) => problems.push(problem) }));
    expect(chunks.flat()).toEqual(expected.slice(0, 3));
    expect(problems).toEqual([{ file, line: 4, reason: 'the record is cut short' }]);
  });

  test.each([0, 2, '\t'])('costs no neighbour, wherever it is cut (indent %j)', (indent) => {
    const fields = { headers: [{ key: 'a', value: 'b' }], payload: { Name: 'x"{', List: [{}, [1]] } };
    const [first, second, third] = [0, 1, 2].map((at) => JSON.stringify(JSON.parse(line(at, fields)), null, indent));
    for (let length = 1; length < second.length; length++) {
      const parser = new DumpParser();
      const text = `${first}\n${second.slice(0, length)}\n${third}\n${first}\n`;
      const entries = [...parser.push(Buffer.from(text)), ...parser.end()];
      expect(entries.map(({ content }) => content.offset ?? content)).toEqual([0, 'the record is cut short', 2, 0]);
      expect(entries[1].line).toBe(first.split('\n').length + 1);
    }
  });

  test.each([
    ['{"topic":"t","payload":Иванов}', 'the record is not valid JSON'],
    [line(1, { partition: 'Иванов' }), 'its partition is not a whole number from 0 to 2147483647'],
    [line(1, { ts: '01/02/2026' }), 'its timestamp is neither milliseconds nor an ISO 8601 time'],
    [line(1, { headers: ['Иванов'] }), 'its headers are not pairs of a name and a value'],
    [line(1, { payload_base64: 'Иванов' }), 'a `_base64` field is not base64'],
    [line(1, { payload: undefined, content: 'Иванов' }), 'the record has no `payload` or `value`'],
    [line(1, { topic: null }), 'the record names no topic; give one with --topic'],
    [Buffer.from(line(1, { payload: '\xC8\xE2' }), 'latin1'), expect.stringContaining('not UTF-8')],
  ])('is named without its content: %s', async (bad, reason) => {
    const { offsets, problems } = await read(
      save(Buffer.concat([`${line(0)}\n`, bad, `\n${line(2)}`].map((part) => Buffer.from(part)))),
    );
    expect(offsets).toEqual([0, 2]);
    expect(problems.map((problem) => problem.split(/(?<=^\d): /))).toEqual([['2', reason]]);
  });

  test.each([
    ['large', () => `"${'x'.repeat(MAX_RECORD_BYTES + 500_000)}"`, 'over the limit of 32 MiB'],
    ['deep', () => '['.repeat(70) + ']'.repeat(70), 'nested deeper than the limit of 64 levels'],
    ['absurdly deep', () => '['.repeat(500_000) + ']'.repeat(500_000), 'nested deeper than the limit of 64 levels'],
  ])('is passed over when too %s, on a line or in an array', async (_, payload, reason) => {
    const records = [line(0), `{"topic":"t","payload":${payload()}}`, line(2)];
    expect(await read(save(records.join('\n')))).toMatchObject({
      offsets: [0, 2],
      problems: [`2: the record is ${reason}`],
    });
    expect(await read(save(`[${records.join()}]`))).toMatchObject({
      offsets: [0, 2],
      problems: [`1: the record is ${reason}`],
    });
  });

  test('is noticed when an array ends between two records', async () => {
    expect(await read(save(`[\n${line(0)},\n`))).toMatchObject({
      offsets: [0],
      problems: ['3: the array is cut short'],
    });
  });

  test("is noticed at the end of the console consumer's output", async () => {
    const { offsets, problems } = await read(save(textOf('console-consumer.txt').slice(0, -9)), TOPIC);
    expect({ offsets, problems }).toEqual({ offsets: [0, 1, 2], problems: ['4: the record is cut short'] });
  });

  test('leaves all that came before the cut in a gzip file', async () => {
    const text = Array.from({ length: 9000 }, (_, offset) => `${line(offset)}\n`).join('');
    const { offsets, problems } = await read(save(gzipSync(text).subarray(0, -8)));
    expect(offsets).toHaveLength(9000);
    expect(problems).toEqual([expect.stringMatching(/^9001: the gzip data is cut short/)]);
  });

  test('never crashes the parser', async () => {
    const piece = fc.constantFrom(
      ...'{}[]",:\\\n\t \r\0'.split(''),
      line(0),
      'Offset:1\t',
      'a:b\t',
      'null',
      '"payload"',
    );
    const property = fc.property(fc.array(piece, { maxLength: 40, size: 'max' }), (pieces) => {
      const parser = new DumpParser();
      const text = `${pieces.join('')}\n${line(7)}\n${line(8)}\n`;
      const entries = [...parser.push(Buffer.from(text)), ...parser.end()];
      expect(entries.map(({ content }) => content.offset)).toContain(8);
    });
    await fc.assert(property, { seed: 1, numRuns: 2000 });
  });
});

describe('a dump that cannot be replayed', () => {
  const inWindows1251 = Buffer.from(`${line(0, { payload: '\xC8' })}\n`.repeat(2), 'latin1');
  test.each([
    [() => fixture('refused/utf-16.jsonl'), /is UTF-16.*iconv/],
    [() => save(gzipSync(Buffer.from(line(0), 'utf16le'))), /is UTF-16/],
    [() => fixture('refused/values-only.jsonl'), /values without headers.*kcat -C -J/],
    [() => save('{"MessageId":"1","EventType":"E","Payload":{"Id":1}}'), /values without headers/],
    [() => save('key\t{"Id":1}\n'), /values without headers/],
    [() => save('CreateTime:1\tkey\t{"Id":1}\n'), /values without headers/],
    [() => fixture('kafkactl.json'), /names no topic; give one with --topic/],
    [() => save('id,name\n1,Иванов\n'), /no readable record.*the `dump` command$/],
    [() => save(inWindows1251), /not UTF-8/],
    [() => join(folder, 'missing'), /missing: no such file or directory$/],
    [() => folder, /it is a folder/],
  ])('is refused before the first record of any dump: %#', async (path, message) => {
    const onUnreadable = () => expect('a second message').toBeUndefined();
    for (const paths of [[path()], [fixture('kcat.jsonl'), path()]]) {
      const first = readDumps(paths, { onUnreadable })[Symbol.asyncIterator]().next();
      await expect(first).rejects.toThrow(UsageError);
      await expect(first).rejects.toThrow(message);
    }
  });
});

test('an empty dump has no records and no problems', async () => {
  for (const text of ['', '\n', '[]\n', gzipSync('')]) {
    expect(await read(save(text))).toMatchObject({ records: [], problems: [] });
  }
});

test("the topic given overrides the dump's own", async () => {
  expect((await read(fixture('refused/other-topic.jsonl'), TOPIC)).records).toEqual(expected);
});

test('a payload given as an object keeps long integers exact', async () => {
  const payload = '{"Version":9223372036854775807,"List":[-9007199254740993,1.5]}';
  const { records } = await read(save(`{"topic":"t","offset":0,"payload":${payload}}`));
  expect(records[0].value.toString()).toBe(payload);
});

test('a missing position continues from the record before, also across files', async () => {
  const bare = '{"topic":"t","payload":"x"}\n';
  const { records } = await read([save(bare + line(7, { ts: 5 })), save(bare)]);
  expect(records.map(({ partition, offset, timestamp }) => [partition, offset, timestamp])).toEqual([
    [0, 0, 0],
    [0, 7, 5],
    [0, 8, 5],
  ]);
});

test('a time without a zone is UTC', async () => {
  const { records } = await read(save(line(0, { timestamp: '2026-03-01T09:00:00.1230000' })));
  expect(records[0].timestamp).toBe(1772355600123);
});

test('tombstones and records without headers are records', async () => {
  const text = `{"topic":"t","partition":0,"offset":0}\n${line(1, { payload: null })}\nOffset:2\tNO_HEADERS\tnull\tnull\n`;
  const { records } = await read(save(text), 't');
  expect(records).toMatchObject([0, 1, 2].map((offset) => ({ offset, key: null, value: null, headers: [] })));
});

test('a Schema Registry id that kcat printed raw is kept', async () => {
  const value = Buffer.concat([Buffer.from([0, 0, 0, 0, 200]), Buffer.from('{"Name":"Дом"}')]);
  const { records } = await read(save(Buffer.from(line(0, { payload: value.toString('latin1') }), 'latin1')));
  expect(records[0].value).toEqual(value);
});

test("the console consumer's commas in headers and indented values are kept", async () => {
  const value = '{\n\t"Id": 1,\n\t"FullName": {\n\t}\n}';
  const text = `Offset:4\tEventType:A.BEvent, A,Empty:null\tk\t${value}\nProcessed a total of 1 messages\n`;
  const { records, problems } = await read(save(text), 't');
  expect(records.map((record) => [record.value.toString(), record.headers.map(String)])).toEqual([
    [value, ['EventType,A.BEvent, A', 'Empty,']],
  ]);
  expect(problems).toEqual(['6: the line is not a record in any known form of dump']);
});

test('one long array is given out while it is being read', async () => {
  const path = save(`[${Array.from({ length: 30_000 }, (_, offset) => line(offset)).join()}]`);
  const shares = [];
  let share = 0;
  let count = 0;
  const onProgress = (done, total) => (share = done / total);
  for await (const chunk of readDumps([path], { onUnreadable() {}, onProgress })) {
    count += chunk.length;
    shares.push(share);
  }
  expect(count).toBe(30_000);
  expect(shares[0]).toBeLessThan(0.1);
  expect(shares.at(-1)).toBe(1);
});
