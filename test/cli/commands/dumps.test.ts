import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import kafkajs from 'kafkajs';
import { scratchDirectory } from '../../services/scratch.ts';
import { runCli } from '../../support/cli.ts';
import { connectKafka, uniqueName } from '../../support/kafka.ts';

const folder = scratchDirectory('dump-commands');
const KCAT = 'test/fixtures/dumps/kcat.jsonl';
let kafka;
beforeAll(async () => (kafka = await connectKafka()));
afterAll(() => kafka.close());

const parse = (text) => text.split('\n').flatMap((line) => (line ? [JSON.parse(line)] : []));

async function succeed(args, options?) {
  const { code, stdout, stderr } = await runCli(args, options);
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  return stdout;
}

const dump = (...args) => succeed(['dump', ...args], { env: { KAFKA_BROKERS: kafka.brokers } });
const produce = (input, ...args) => succeed(['produce', '-', '--brokers', kafka.brokers, ...args], { input });

test('dump, produce and dump again give the same bytes in the same places', async () => {
  const [first, second] = [await kafka.newTopic(), await kafka.newTopic()];
  const binary = Buffer.from([0, 0xff, 0xc8, 10]);
  const contents = [binary, Buffer.from('\uFEFF{"Name":"Дом\\n"}\r\n'), Buffer.alloc(0)];
  const records = contents.flatMap((key) =>
    [...contents, null].map((value) => ({ key, value, headers: { A: [key, Buffer.from('again')], Имя: 'да' } })),
  );
  await kafka.produce(first, [...records, { key: 'bare', value: 'x'.repeat(900_000) }]);

  const saved = await dump(first);
  await produce(gzipSync(saved), '--topic', second);

  const onBroker = async (topic) =>
    (await kafka.readTopic(topic)).map(({ partition, offset, raw }) => ({
      place: [partition, offset],
      bytes: JSON.stringify([raw.key, raw.value?.toString('hex'), raw.headers]),
    }));
  expect(await onBroker(second)).toEqual(await onBroker(first));
  const contentOf = (text) => parse(text).map((line) => JSON.stringify({ ...line, topic: '', ts: 0 }));
  expect(contentOf(saved)).toHaveLength(13);
  expect(contentOf(await dump(second)).sort()).toEqual(contentOf(saved).sort());
});

test('dump takes a range of offsets or of times', async () => {
  const topic = await kafka.newTopic({ partitions: 1 });
  const start = Date.now() - 60_000;
  const time = (second) => new Date(start + second * 1000).toISOString();
  await kafka.produce(
    topic,
    [0, 1, 2, 3, 4].map((second) => ({ value: 'x', timestamp: String(start + second * 1000) })),
  );
  const offsets = (text) => parse(text).map(({ offset }) => offset);
  expect(offsets(await dump(topic, '--from', '1', '--to', '3'))).toEqual([1, 2]);
  const inUtc = ['dump', topic, '--brokers', kafka.brokers, '--from', time(2).replace('Z', ''), '--to', time(4)];
  expect(offsets(await succeed(inUtc, { env: { TZ: 'Asia/Tokyo' } }))).toEqual([2, 3]);
});

test('a masked dump holds none of the original names, phones or e-mails', async () => {
  const topic = await kafka.newTopic();
  const original = await succeed(['generate', '--events', '60']);
  await produce(original, '--topic', topic);
  const out = join(folder, 'masked.jsonl');
  await dump(topic, '--mask', '--out', out);

  const masked = readFileSync(out, 'utf8');
  const personal = parse(original)
    .map(({ payload }) => JSON.parse(payload))
    .filter(({ FullName }) => FullName)
    .flatMap(({ FullName, Email, PhoneNumber }) => [
      ...Object.values(FullName).filter((name) => name?.length > 5),
      Email ?? PhoneNumber,
      PhoneNumber.replace(/\D/g, '').slice(-10),
    ]);
  expect(personal.length).toBeGreaterThan(150);
  expect(parse(masked)).toHaveLength(60);
  expect(personal.filter((text) => masked.includes(text))).toEqual([]);
});

test('dump of a topic that does not exist leaves the file as it was', async () => {
  const [out, topic] = [join(folder, 'earlier.jsonl'), uniqueName('missing')];
  writeFileSync(out, 'earlier');
  const result = await runCli(['dump', topic, '--brokers', kafka.brokers, '--out', out]);
  expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining(topic) });
  expect(readFileSync(out, 'utf8')).toBe('earlier');
});

test('produce creates a topic only when told to, and sends the records beside an unreadable one', async () => {
  const topic = uniqueName('dumps');
  const args = ['produce', 'test/fixtures/dumps/cut-short.jsonl', '--brokers', kafka.brokers, '--topic', topic];
  expect(await runCli(args)).toMatchObject({ code: 2, stderr: expect.stringContaining('--create-topics') });

  const { code, stdout, stderr } = await runCli([...args, '--create-topics', '--json']);
  const { topics } = await kafka.admin.fetchTopicMetadata({ topics: [topic] });
  await kafka.createTopics([topic]);
  expect({ code, stderr }).toEqual({ code: 1, stderr: `${args[1]}:4: the record is cut short\n` });
  expect(JSON.parse(stdout)).toMatchObject({ records: 3, unreadable: 1, topics: { [topic]: 3 } });
  expect(topics[0].partitions).toHaveLength(6);
  expect(await kafka.readTopic(topic)).toHaveLength(3);
});

test('produce is never faster than its rate', async () => {
  const result = await produce(readFileSync(KCAT), '--topic', await kafka.newTopic(), '--rate', '4', '--json');
  expect(JSON.parse(result).seconds).toBeGreaterThan(0.7);
});

test('generate puts each record where a Java client would', async () => {
  const records = parse(await succeed(['generate', '--events', '450', '--partitions', '3', '--projects', '10%']));
  const java = kafkajs.Partitioners.DefaultPartitioner();
  const partitionMetadata = [0, 1, 2].map((partitionId) => ({ partitionId, leader: 1 }));
  expect(records).toHaveLength(450);
  expect(new Set(records.map(({ topic }) => topic)).size).toBe(3);
  expect(records.filter((message) => message.partition !== java({ partitionMetadata, message }))).toEqual([]);
});

test.each([
  [['produce', KCAT], '--brokers'],
  [['produce', KCAT, '--brokers', ''], '--brokers'],
  [['dump', 't', '--from', '01/02/2026'], 'Give an offset, or a time'],
  [['dump', 't', '--from', '5', '--to', '5'], '--to must be after --from'],
  [['generate', '--events', '1,000'], 'Give a whole number'],
  [['generate', '--bad', '5'], 'Give a share'],
  [['generate', '--out', join(folder, 'missing', 'x')], 'no such file or directory'],
])('%j is refused in one line', async (args, message) => {
  const { code, stdout, stderr } = await runCli(args, { env: { KAFKA_BROKERS: kafka.brokers } });
  expect({ code, stdout }).toEqual({ code: 2, stdout: '' });
  expect(stderr.trim().split('\n')).toEqual([expect.stringContaining(message)]);
});
