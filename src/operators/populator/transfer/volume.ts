import { createWriteStream } from 'node:fs';
import { mkdir, open, readdir, rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { createGunzip } from 'node:zlib';
import { PermanentError } from './request.js';

export type Bytes = AsyncIterable<Buffer>;

/** Counts the bytes written against the volume's size. */
export class Capacity {
  readonly #size: number;
  #used = 0;

  constructor(size = Infinity) {
    this.#size = size;
  }

  /** Throws unless this many more bytes would fit. */
  check(bytes: number): void {
    if (this.#used + bytes <= this.#size) return;
    throw new PermanentError(
      `the content is larger than the volume's ${this.#size} bytes; create the claim again with more storage`,
    );
  }

  take(bytes: number): void {
    this.check(bytes);
    this.#used += bytes;
  }

  async *taking(bytes: Bytes): Bytes {
    for await (const chunk of bytes) {
      this.take(chunk.length);
      yield chunk;
    }
  }
}

export function leavesVolume(path: string): boolean {
  return path.startsWith('/') || path.split('/').includes('..');
}

/** An earlier try may have left files behind. `lost+found` is the file system's own. */
export async function prepareFolder(folder: string, clean: boolean): Promise<void> {
  await mkdir(folder, { recursive: true });
  const entries = await readdir(folder, { withFileTypes: true });
  const kept = entries.find((it) => it.name === 'lost+found' && it.isDirectory());
  const names = entries.filter((it) => it !== kept).map(({ name }) => name);
  if (names.length > 0 && !clean)
    throw new PermanentError(`${folder} is not empty, and may hold someone's data; empty it first`);
  // If this user cannot read `lost+found`, an earlier try cannot have written to it.
  const inKept = kept && clean ? await readdir(join(folder, kept.name)).catch(() => []) : [];
  for (const name of [...names, ...inKept.map((it) => join('lost+found', it))])
    await rm(join(folder, name), { recursive: true, force: true });
}

export async function writeFile(folder: string, name: string, bytes: Bytes): Promise<void> {
  if (leavesVolume(name))
    throw new PermanentError(`the path ${JSON.stringify(name)} leaves the volume`);
  const path = join(folder, name);
  await mkdir(dirname(path), { recursive: true });
  await pipeline(bytes, createWriteStream(path, { flags: 'wx', highWaterMark: 2 ** 20 }));
}

const convert = 'image; convert it with: qemu-img convert -O raw';
const recompress = 'data; serve the image plain or with gzip';
/** Formats by their magic bytes. Copied to a device as they are, they would make an unreadable disk. */
const notRaw = Object.entries({
  'QFI\xfb': `a qcow2 ${convert}`,
  KDMV: `a VMDK ${convert}`,
  vhdxfile: `a VHDX ${convert}`,
  conectix: `a VHD ${convert}`,
  '<<< ': `a VDI ${convert}`,
  '\xfd7zXZ\0': `xz ${recompress}`,
  '\x28\xb5\x2f\xfd': `zstd ${recompress}`,
  BZh91AY: `bzip2 ${recompress}`,
  'PK\x03\x04': `zip ${recompress}`,
});

export async function writeDevice(path: string, bytes: Bytes): Promise<void> {
  const [start, image] = await peek(bytes, 8);
  const signature = start.toString('latin1').replace(/^BZh\d/, 'BZh9');
  const [, other] = notRaw.find(([magic]) => signature.startsWith(magic)) ?? [];
  if (other) throw new PermanentError(`this is ${other}`);
  const device = await open(path, 'r+');
  try {
    for await (const chunk of image) await device.writeFile(chunk);
    // Nothing is unmounted afterwards, so nothing else would report a failed write.
    await device.sync();
  } finally {
    await device.close();
  }
}

/** Decompresses gzip, and passes anything else through. */
export async function* gunzipped(bytes: Bytes): Bytes {
  const [start, all] = await peek(bytes, 3);
  if (start.toString('hex') !== '1f8b08') return yield* all;
  const source = all[Symbol.asyncIterator]();
  let last: Promise<IteratorResult<Buffer>> | undefined;
  // With no `return`, so that the source outlives the pipeline.
  const borrowed = { [Symbol.asyncIterator]: () => ({ next: () => (last = source.next()) }) };
  const gunzip = createGunzip({ chunkSize: 2 ** 16 });
  pipeline(borrowed, gunzip).catch(() => {});
  try {
    yield* gunzip as Bytes;
    // gzip stops at padding, but a download checks its checksum only at the very end.
    while (!(await last)?.done) last = source.next();
  } finally {
    source.return?.().catch(() => {});
  }
}

async function peek(bytes: Bytes, count: number): Promise<[Buffer, Bytes]> {
  const iterator = bytes[Symbol.asyncIterator]();
  let start = Buffer.alloc(0);
  while (start.length < count) {
    const next = await iterator.next();
    if (next.done) break;
    start = Buffer.concat([start, next.value]);
  }
  async function* all(): Bytes {
    yield start;
    yield* { [Symbol.asyncIterator]: () => iterator };
  }
  return [start.subarray(0, count), all()];
}
