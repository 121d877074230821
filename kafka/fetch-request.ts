// The library's request, with a parser that leaves the record batches as bytes for decode-batches.ts.
import { createAPI, fetchV11, type Reader } from '@platformatic/kafka';
import type { Cluster, Route } from './cluster.ts';
import { partitionKey, READ_COMMITTED, type PartitionOffset } from './offsets.ts';
import type { AbortedTransaction } from './decode-batches.ts';

export const PARTITION_FETCH_BYTES = 2 ** 20;
const FETCH_BYTES = 16 * 2 ** 20;
const NO_SESSION = [0, -1] as const;

export interface FetchedPartition {
  readonly errorCode: number;
  /** The offset after the last record that is not in or behind an open transaction. */
  readonly end: number;
  readonly aborted: readonly AbortedTransaction[];
  readonly batches: Buffer;
}

const rawFetch = createAPI<Parameters<typeof fetchV11.createRequest>, Map<string, FetchedPartition>>(
  fetchV11.api.key,
  fetchV11.api.version,
  fetchV11.createRequest,
  (_correlationId, _key, _version, reader) => parseAnswer(reader),
  false,
  false,
);

/**
 * Answers by `partitionKey`, as soon as there is a record or after `route.hold`. Only the first partition that has
 * records may exceed the fetch size, so the order of `wanted` matters.
 */
export function fetchPartitions(
  cluster: Cluster,
  route: Required<Route>,
  wanted: readonly (PartitionOffset & { epoch: number })[],
): Promise<Map<string, FetchedPartition>> {
  const topics = wanted.map(({ topic, partition, offset, epoch }) => ({
    topicId: topic,
    partitions: [
      {
        partition,
        currentLeaderEpoch: epoch,
        fetchOffset: BigInt(offset),
        lastFetchedEpoch: -1,
        partitionMaxBytes: PARTITION_FETCH_BYTES,
      },
    ],
  }));
  return cluster.call(route, [rawFetch], route.hold, 1, FETCH_BYTES, READ_COMMITTED, ...NO_SESSION, topics, [], '');
}

function parseAnswer(reader: Reader): Map<string, FetchedPartition> {
  const answers = new Map<string, FetchedPartition>();
  reader.skip(4 + 2 + 4); // The throttle time, and the error and id of a fetch session
  for (let topics = reader.readInt32(); topics > 0; topics--) {
    const topic = reader.readString(false);
    for (let partitions = reader.readInt32(); partitions > 0; partitions--) {
      const partition = reader.readInt32();
      const errorCode = reader.readInt16();
      const end = Number(reader.skip(8).readInt64()); // After the high watermark
      const aborted = reader.skip(8).readArray(readAborted, false, false); // After the log's start
      const batches = reader.skip(4).readBytes(false); // After the preferred replica
      answers.set(partitionKey({ topic, partition }), { errorCode, end, aborted, batches });
    }
  }
  return answers;
}

function readAborted(reader: Reader): AbortedTransaction {
  return { producerId: reader.readInt64(), firstOffset: Number(reader.readInt64()) };
}
