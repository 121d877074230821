import { UsageError } from '../../core/errors.ts';
import type { StreamRecord } from '../../core/record.ts';
import { DamagedGzip, dumpBytes, dumpName, dumpSize } from './dump-bytes.ts';
import { DumpParser } from './dump-parser.ts';
import { BARE_VALUE, NOT_A_RECORD, type DumpRecord, type Piece } from './piece.ts';

export interface Unreadable {
  readonly file: string;
  readonly line: number;
  /** Never quotes the dump. */
  readonly reason: string;
}

export interface ReadDumpsOptions {
  /** The topic of every record, whatever the dump says. */
  readonly topic?: string | undefined;
  onUnreadable(problem: Unreadable): void;
  /** Counts bytes as they are on disk. The total is unknown when a dump is a pipe. */
  onProgress?(bytesRead: number, totalBytes: number | undefined): void;
}

/** A file that begins with this many unreadable pieces is no dump. */
const MOST_PROBLEMS_BEFORE_A_RECORD = 1000;
const NO_TOPIC = 'the record names no topic; give one with --topic';

/**
 * Streams the records of dumps in any known form, in file order; `-` is standard input. A file that cannot be
 * replayed at all is refused with a `UsageError` before any record is given out; a pipe, when its turn comes.
 */
export async function* readDumps(paths: string[], options: ReadDumpsOptions): AsyncIterable<StreamRecord[]> {
  if (paths.indexOf('-') !== paths.lastIndexOf('-')) throw new UsageError('Standard input (-) can be read only once');
  const sizes = await Promise.all(paths.map(dumpSize));
  for (const [index, path] of paths.entries()) {
    if (index > 0 && sizes[index] !== undefined) await checkBeginning(path, options.topic);
  }

  const totalBytes = sizes.every((size) => size !== undefined) ? sizes.reduce((a, b) => a + b, 0) : undefined;
  let bytesRead = 0;
  const onRead = (bytes: number) => {
    bytesRead += bytes;
    options.onProgress?.(bytesRead, totalBytes);
  };
  const positions = new Positions();
  for (const path of paths) yield* readDump(path, options, positions, onRead);
}

async function checkBeginning(path: string, topic: string | undefined): Promise<void> {
  const chunks = readDump(path, { topic, onUnreadable() {} }, new Positions(), () => {});
  await chunks.next();
  await chunks.return();
}

async function* readDump(
  path: string,
  options: ReadDumpsOptions,
  positions: Positions,
  onRead: (bytes: number) => void,
): AsyncGenerator<StreamRecord[], void> {
  const file = dumpName(path);
  // Until a record turns up, problems are held back: a file without any gets one message, not one for each line.
  let held: Unreadable[] | undefined = [];
  const exported: StreamRecord[] = [];
  for await (const pieces of readPieces(path, onRead)) {
    const records: StreamRecord[] = [];
    for (const { line, content } of pieces) {
      const topic = typeof content === 'string' ? undefined : (options.topic ?? content.topic);
      if (typeof content !== 'string' && topic !== undefined) {
        held?.forEach((problem) => options.onUnreadable(problem));
        held = undefined;
        (content.mayBeUnordered ? exported : records).push(positions.place(topic, content));
        continue;
      }
      const problem = { file, line, reason: typeof content === 'string' ? content : NO_TOPIC };
      if (!held) options.onUnreadable(problem);
      else if (held.push(problem) >= MOST_PROBLEMS_BEFORE_A_RECORD) throw refusal(held);
    }
    if (records.length > 0) yield records;
  }
  if (exported.length > 0) yield oldestFirst(exported);
  if (held && (held.length > 1 || held.some(isAboutWholeDump))) throw refusal(held);
  held?.forEach((problem) => options.onUnreadable(problem));
}

/** By time, but each partition by offset. An export has passed through a browser, so it fits in memory. */
function oldestFirst(records: readonly StreamRecord[]): StreamRecord[] {
  const partitionOf = ({ topic, partition }: StreamRecord) => `${partition}:${topic}`;
  const left = Map.groupBy(records.toSorted((a, b) => a.offset - b.offset).reverse(), partitionOf);
  return records.toSorted((a, b) => a.timestamp - b.timestamp).map((place) => left.get(partitionOf(place))!.pop()!);
}

async function* readPieces(path: string, onRead: (bytes: number) => void): AsyncGenerator<Piece[]> {
  const parser = new DumpParser();
  try {
    for await (const chunk of dumpBytes(path, onRead)) yield parser.push(chunk);
    yield parser.end();
  } catch (error) {
    if (!(error instanceof DamagedGzip)) throw error;
    const last = parser.end();
    const cut = typeof last.at(-1)?.content === 'string' ? last.pop() : undefined;
    yield [...last, { line: cut?.line ?? parser.line, content: error.message }];
  }
}

function isAboutWholeDump({ reason }: Unreadable): boolean {
  return reason === NO_TOPIC || reason === BARE_VALUE;
}

function refusal(problems: Unreadable[]): UsageError {
  const has = (reason: string) => problems.some((problem) => problem.reason === reason);
  const { file, line, reason } = problems[0]!;
  if (has(NO_TOPIC)) return new UsageError(`${file} names no topic; give one with --topic`);
  if (has(BARE_VALUE)) {
    return new UsageError(
      `${file} holds values without headers; dump the topic again with \`kcat -C -J -e\` or the \`dump\` command`,
    );
  }
  const cure = reason === NOT_A_RECORD ? '; make one with `kcat -C -J -e` or the `dump` command' : '';
  return new UsageError(`${file} holds no readable record. Line ${line}: ${reason}${cure}`);
}

/** Fills in what a dump leaves out: partition 0, the partition's next offset, and its latest timestamp or else 0. */
class Positions {
  readonly #latest = new Map<string, { offset: number; timestamp: number }[]>();

  place(topic: string, { partition = 0, offset, timestamp, key, value, headers }: DumpRecord): StreamRecord {
    let partitions = this.#latest.get(topic);
    if (!partitions) this.#latest.set(topic, (partitions = []));
    const latest = (partitions[partition] ??= { offset: -1, timestamp: 0 });
    latest.offset = offset ?? latest.offset + 1;
    latest.timestamp = timestamp ?? latest.timestamp;
    return { topic, partition, offset: latest.offset, timestamp: latest.timestamp, key, value, headers };
  }
}
