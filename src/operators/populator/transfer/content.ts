import { createHash } from 'node:crypto';
import { constants, gunzipSync } from 'node:zlib';
import { observed, peek, type Bytes } from './bytes.js';
import { compressionOf, decompress, type Compression } from './compression.js';
import { download, type DownloadOptions } from './download.js';
import { PermanentError, redactedUrl, type Remote } from './request.js';

/** Told of each chunk that arrives, and of each length that becomes known. */
export interface Progress {
  received(bytes: number): void;
  expect(bytes: number): void;
}

interface ContentOptions extends DownloadOptions {
  /** The checksum of the bytes as they are served, or once they are decoded. */
  readonly sha256?: string;
  /** The name that the content is published under. */
  readonly name?: string;
  readonly progress?: Progress;
  /** Told the length of the content before its first byte, if that is known. */
  readonly onLength?: (length: number) => void;
}

const codings = new Map<string, Compression>([
  ['gzip', 'gzip'],
  ['x-gzip', 'gzip'],
  ['deflate', 'deflate'],
  ['br', 'br'],
  ['zstd', 'zstd'],
]);
/** Stores repeat whatever an uploader put into the header, and these do not change the bytes. */
const unchanged = /^(|identity|none|binary|aws-chunked|utf-?8)$/;

/** What was published at a URL: its bytes, with any `Content-Encoding` undone. */
export async function* contentOf(remote: Remote, options: ContentOptions): Bytes {
  const { sha256, name = '', progress } = options;
  const hashes = sha256 ? [createHash('sha256')] : [];
  let encodings: Compression[] = [];
  const served = download(remote, {
    ...options,
    isVerified: options.isVerified ?? sha256 !== undefined,
    onStart(version, headers) {
      const { length, encoding } = version;
      options.onStart?.(version, headers);
      encodings = encodingsIn(encoding);
      if (length === undefined) return;
      if (encodings.length === 0) options.onLength?.(length);
      progress?.expect(length);
    },
  });
  const counted = observed(served, (chunk) => {
    progress?.received(chunk.length);
    hashes[0]?.update(chunk);
  });
  let [start, bytes] = await peek(counted, 1);
  if (encodings.join() === 'gzip' && /\.(t?gz|svgz)$/i.test(name)) {
    // Some servers describe a .gz file's own compression as an encoding.
    [start, bytes] = await peek(bytes, 4096);
    if (!holdsGzip(start)) encodings = [];
  }
  if (start.length > 0)
    for (const encoding of encodings.toReversed()) bytes = decompress(bytes, encoding);
  if (sha256 && encodings.length > 0) hashes.push(createHash('sha256'));
  yield* observed(bytes, (chunk) => hashes[1]?.update(chunk));
  const sums = hashes.map((it) => it.digest('hex'));
  if (sha256 && !sums.includes(sha256.toLowerCase())) {
    const actual = sums.join(' as served and, once decoded, ');
    throw new PermanentError(
      `${redactedUrl(remote.url)} has the sha256 checksum ${actual}, not ${sha256}`,
    );
  }
}

function encodingsIn(header: string): Compression[] {
  const names = header.split(',').map((it) => it.trim().toLowerCase());
  const applied = names.filter((it) => !unchanged.test(it));
  if (applied.length <= 2 && applied.every((it) => codings.has(it)))
    return applied.map((it) => codings.get(it)!);
  throw new PermanentError(
    `cannot decode the Content-Encoding ${JSON.stringify(header.slice(0, 80))}; serve it plain, or with gzip, deflate, br or zstd`,
  );
}

function holdsGzip(start: Buffer): boolean {
  try {
    return compressionOf(gunzipSync(start, { finishFlush: constants.Z_SYNC_FLUSH })) === 'gzip';
  } catch {
    // Damaged data goes to the decoder, which says so.
    return true;
  }
}
