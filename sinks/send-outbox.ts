import type { Database } from '../core/database.ts';
import type { OutboundRecord } from '../core/record.ts';
import type { UnsentRecord } from '../state/outbox-bundles.ts';
import { deleteFromOutbox, readOutbox, type OutboxPage } from '../state/outbox.ts';
import { shrinkDeadLetter } from './dead-letter-record.ts';
import { RecordTooLargeError, type Publisher } from './publisher.ts';

/** Sends a topic's rows page by page, until none is left or `goOn`, asked after each page, says no. */
export async function sendOutbox(
  database: Database,
  publisher: Publisher,
  topic: string,
  goOn: () => Promise<boolean>,
  checkpoint?: () => Promise<void>,
): Promise<void> {
  let page: OutboxPage | undefined = await database.atOnce((sql) => readOutbox(sql, topic));
  while (page?.records.length) {
    const sent: OutboxPage['records'] = page.records;
    if (page.needsCheckpoint) await checkpoint?.();
    await sendPage(database, publisher, topic, sent);
    const more = await goOn();
    [, page] = await database.atOnce((sql) =>
      Promise.all([deleteFromOutbox(sql, topic, sent), more ? readOutbox(sql, topic) : undefined]),
    );
  }
}

/** A topic may take less than the config says. A dead letter then goes out smaller; any other event holds its topic up. */
async function sendPage(
  database: Database,
  publisher: Publisher,
  topic: string,
  page: readonly UnsentRecord[],
): Promise<void> {
  for (let unsent = page; ;) {
    const parts: (readonly OutboundRecord[])[] = [];
    try {
      return await publisher.send(topic, unsent, (part) => parts.push(part));
    } catch (error) {
      // Otherwise every retry would repeat what did get through.
      const durable = new Set(parts.flat());
      const sent = unsent.filter((record) => durable.has(record));
      const left = unsent.filter((record) => !durable.has(record));
      if (sent.length > 0) await database.transaction((sql) => deleteFromOutbox(sql, topic, sent, left));
      unsent = left;

      const refused = unsent.find((record) => error instanceof RecordTooLargeError && record === error.record);
      const smaller = refused?.deadLetter && shrinkDeadLetter(refused);
      if (!refused || !smaller) throw error;
      unsent = unsent.with(unsent.indexOf(refused), { ...refused, ...smaller });
    }
  }
}
