import type { Database } from '../core/database.ts';
import { deleteFromOutbox, readOutbox, type UnsentRecord } from '../state/outbox.ts';
import { shrinkDeadLetter } from './dead-letter-record.ts';
import { RecordTooLargeError } from './kafka/kafka-publisher.ts';
import type { Publisher } from './publisher.ts';

/** Sends a topic's rows page by page, until none is left or `goOn`, asked after each page, says no. */
export async function sendOutbox(
  database: Database,
  publisher: Publisher,
  topic: string,
  goOn: () => Promise<boolean>,
): Promise<void> {
  let page = await database.transaction((sql) => readOutbox(sql, topic));
  while (page.length > 0) {
    const sent = page;
    await sendPage(publisher, topic, sent);
    const more = await goOn();
    page = await database.transaction(async (sql) => {
      await deleteFromOutbox(sql, topic, sent);
      return more ? readOutbox(sql, topic) : [];
    });
  }
}

/** A topic may take less than the config says. A dead letter then goes out smaller; any other event holds its topic up. */
async function sendPage(publisher: Publisher, topic: string, page: readonly UnsentRecord[]): Promise<void> {
  try {
    await publisher.send(topic, page);
  } catch (error) {
    const refused = page.find((record) => error instanceof RecordTooLargeError && record === error.record);
    const smaller = refused?.deadLetter && shrinkDeadLetter(refused);
    if (!refused || !smaller) throw error;
    await sendPage(publisher, topic, page.with(page.indexOf(refused), { ...refused, ...smaller }));
  }
}
