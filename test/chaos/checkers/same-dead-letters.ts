import type { History, Row, Sent } from '../history.ts';
import { TRANSFERS } from '../workloads/transfers.ts';
import { differences } from './differences.ts';

/** Leaves out the reason, which is prose, and identical repeats, which the relay may send. */
function distinct(records: Sent[]): Row[] {
  const rows = records.map(({ topic, key, value, headers: { 'x-dlq-reason': _reason, ...headers } }) => ({
    key: `${headers['x-source-topic']}/${headers['x-original-partition']}@${headers['x-original-offset']}`,
    topic,
    recordKey: key,
    value,
    ...headers,
  }));
  return [...new Map(rows.map((row) => [JSON.stringify(row), row])).values()];
}

/** `pg_restore --clean` deadlocks with workers. The restore takes such a letter back, but not its record in Kafka. */
const lostToRestore = ({ headers }: Sent) =>
  headers['x-dlq-error-code'] === 'CONCURRENCY_CONFLICT' && headers['x-source-topic'] !== TRANSFERS;

/** The bad records and no others are dead letters, in Postgres and in Kafka, with their codes and their content. */
export function* sameDeadLetters({ actual, expected, restores }: History) {
  const records = actual.dlq.filter((record) => !(restores > 0 && lostToRestore(record)));
  yield* differences('dead letter', actual.letters, expected.letters);
  yield* differences('DLQ record', distinct(records), distinct(expected.dlq));
}
