import { setTimeout as sleep } from 'node:timers/promises';
import kafkajs, { type Kafka } from 'kafkajs';
import pg from 'pg';

const PAGE_ROWS = 5000;
/** Between pages, so that each carries many events. */
const LINGER_MS = 5;

/** Sends the outbox in pages, whenever `nudge` has said that it has rows. */
export async function startRelay(kafka: Kafka, connectionString: string) {
  const producer = kafka.producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner });
  // A delete that a crash undoes only sends its rows again.
  const client = new pg.Client({ connectionString, options: '-c synchronous_commit=off -c enable_seqscan=off' });
  await Promise.all([producer.connect(), client.connect()]);
  let nudged = Promise.withResolvers<void>();

  async function sendPage(): Promise<number> {
    const { rows } = await client.query({
      name: 'read',
      text: `SELECT id, topic, lines FROM pin_stream.outbox_bundles ORDER BY topic, id LIMIT ${PAGE_ROWS}`,
    });
    if (rows.length === 0) return 0;
    const topicMessages = [...Map.groupBy(rows, ({ topic }) => topic as string)].map(([topic, own]) => ({
      topic,
      messages: own
        .map(({ lines }) => lines.split('\t'))
        .map(([key, headers, payload]) => ({
          key: JSON.parse(key),
          value: payload,
          headers: Object.fromEntries(JSON.parse(headers)),
        })),
    }));
    await producer.sendBatch({ acks: -1, topicMessages });
    await client.query({
      name: 'delete',
      text: 'DELETE FROM pin_stream.outbox_bundles WHERE topic = ANY($1) AND id = ANY($2)',
      values: [topicMessages.map(({ topic }) => topic), rows.map(({ id }) => id)],
    });
    return rows.length;
  }

  void (async () => {
    for (;;) {
      await nudged.promise;
      nudged = Promise.withResolvers();
      while ((await sendPage()) === PAGE_ROWS);
      await sleep(LINGER_MS);
    }
  })();
  return { nudge: () => nudged.resolve() };
}
