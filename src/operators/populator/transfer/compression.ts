import type { Transform } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { createBrotliDecompress, createGunzip, createInflate, createInflateRaw } from 'node:zlib';
import { messageOf } from '../../shared.js';
import { peek, type Bytes } from './bytes.js';
import { PermanentError } from './request.js';
import { unxz } from './xz.js';
import { unzstd } from './zstd.js';

const chunkSize = 2 ** 16;

const decoders = {
  gzip: (bytes: Bytes) => throughZlib(bytes, createGunzip({ chunkSize })),
  br: (bytes: Bytes) => throughZlib(bytes, createBrotliDecompress({ chunkSize })),
  deflate: inflate,
  zstd: unzstd,
  xz: unxz,
};

export type Compression = keyof typeof decoders;

/** The compression that these first bytes announce. */
export function compressionOf(start: Buffer): Compression | undefined {
  const magic = start.toString('hex', 0, 6);
  if (magic.startsWith('1f8b08')) return 'gzip';
  // pzstd starts with a frame that holds no data.
  if (/^(28b52ffd|5.2a4d18)/.test(magic)) return 'zstd';
  return magic === 'fd377a585a00' ? 'xz' : undefined;
}

/** Decompresses gzip, zstd and xz, and passes anything else through. */
export async function* decompressed(bytes: Bytes): Bytes {
  const [start, all] = await peek(bytes, 6);
  const compression = compressionOf(start);
  yield* compression ? decompress(all, compression) : all;
}

/** Reads `bytes` to their end, where a download verifies its checksum. Their own errors pass unchanged. */
export async function* decompress(bytes: Bytes, compression: Compression): Bytes {
  let upstream: unknown;
  async function* source(): Bytes {
    try {
      yield* bytes;
    } catch (error) {
      throw (upstream = error);
    }
  }
  try {
    yield* decoders[compression](source());
  } catch (error) {
    throw (
      upstream ??
      new PermanentError(`cannot decompress the ${compression} data: ${messageOf(error)}`)
    );
  }
}

async function* throughZlib(bytes: Bytes, decoder: Transform): Bytes {
  const source = bytes[Symbol.asyncIterator]();
  let last: Promise<IteratorResult<Buffer>> | undefined;
  // With no `return`, so that the source outlives the pipeline.
  const borrowed = { [Symbol.asyncIterator]: () => ({ next: () => (last = source.next()) }) };
  pipeline(borrowed, decoder).catch(() => {});
  try {
    yield* decoder as Bytes;
    // zlib stops at padding.
    while (!(await last)?.done) last = source.next();
  } finally {
    source.return?.().catch(() => {});
  }
}

/** HTTP's `deflate` has a zlib header, which some servers leave out. */
async function* inflate(bytes: Bytes): Bytes {
  const [start, all] = await peek(bytes, 2);
  const hasHeader = start.length > 1 && start[0]! % 16 === 8 && start.readUInt16BE() % 31 === 0;
  yield* throughZlib(all, (hasHeader ? createInflate : createInflateRaw)({ chunkSize }));
}
