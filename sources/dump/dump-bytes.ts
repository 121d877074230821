import { constants, createReadStream } from 'node:fs';
import { access, stat } from 'node:fs/promises';
import { pipeline, Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { UsageError } from '../../core/errors.ts';
import { describeFileError } from '../../core/files.ts';

const CHUNK_BYTES = 128 * 1024;

/** Thrown once everything before the damage has been given out. */
export class DamagedGzip extends Error {}

export function dumpName(path: string): string {
  return path === '-' ? 'standard input' : path;
}

/** The size of a regular file; nothing for a pipe. Refuses a path that cannot be read. */
export async function dumpSize(path: string): Promise<number | undefined> {
  if (path === '-') return undefined;
  const stats = await access(path, constants.R_OK)
    .then(() => stat(path))
    .catch((error: unknown) => {
      throw new UsageError(`Cannot read the dump ${path}: ${describeFileError(error)}`);
    });
  if (stats.isDirectory()) throw new UsageError(`Cannot read the dump ${path}: it is a folder; name the files in it`);
  return stats.isFile() ? stats.size : undefined;
}

/** A dump's bytes, unzipped. `onRead` counts them as they are on disk. */
export async function* dumpBytes(path: string, onRead: (bytes: number) => void): AsyncGenerator<Buffer> {
  const input = path === '-' ? process.stdin : createReadStream(path, { highWaterMark: CHUNK_BYTES });
  try {
    const [stored, storedChunks] = await withHead(counted(input, onRead));
    const [head, chunks] = await withHead(stored.startsWith('1f8b') ? gunzip(storedChunks) : storedChunks);
    if (/^(fffe|feff|(?!00)..00(?!00)..00|00(?!00)..00(?!00)..)/.test(head)) {
      throw new UsageError(
        `${dumpName(path)} is UTF-16, as Windows PowerShell's ">" writes; convert it with \`iconv -f UTF-16 -t UTF-8\``,
      );
    }
    yield* chunks;
  } finally {
    input.destroy();
  }
}

async function* counted(chunks: AsyncIterable<Buffer>, onRead: (bytes: number) => void): AsyncGenerator<Buffer> {
  for await (const chunk of chunks) {
    onRead(chunk.length);
    yield chunk;
  }
}

/** The first four bytes in hex, and all the chunks again. */
async function withHead(chunks: AsyncGenerator<Buffer>): Promise<[string, AsyncGenerator<Buffer>]> {
  let head = Buffer.alloc(0);
  while (head.length < 4) {
    const next = await chunks.next();
    if (next.done) break;
    head = Buffer.concat([head, next.value]);
  }
  async function* all() {
    yield head;
    yield* chunks;
  }
  return [head.toString('hex', 0, 4), all()];
}

async function* gunzip(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  const unzipped = createGunzip({ chunkSize: CHUNK_BYTES });
  // An error of either stream comes out of the iteration below.
  pipeline(Readable.from(chunks, { highWaterMark: 1 }), unzipped, () => {});
  try {
    yield* unzipped;
  } catch (error) {
    if (!(error as NodeJS.ErrnoException).code?.startsWith('Z_')) throw error;
    // A failed stream's iterator leaves behind what was already unzipped.
    for (let rest: unknown; (rest = unzipped.read()) instanceof Buffer;) yield rest;
    throw new DamagedGzip('the gzip data is cut short or damaged; nothing after this point can be read');
  }
}
