import { createWriteStream } from 'node:fs';
import { chmod, lstat, mkdir, readdir, rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { observed, type Bytes } from './bytes.js';
import { PermanentError } from './request.js';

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

  giveBack(bytes: number): void {
    this.#used -= bytes;
  }

  taking(bytes: Bytes): Bytes {
    return observed(bytes, ({ length }) => this.take(length));
  }

  /** The limit for a zip or a disk image that is stored on its way. Its tables make it larger than its content. */
  forPacked(): Capacity {
    const packed = new Capacity(this.#size);
    packed.giveBack(this.#size / 4 + 2 ** 26);
    return packed;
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
    await removeTree(join(folder, name));
}

/** Also removes read-only folders, which `rm` can do only as root. It follows no link. */
export async function removeTree(path: string): Promise<void> {
  if ((await lstat(path)).isDirectory()) await makeWritable(path);
  await rm(path, { recursive: true, force: true });
}

async function makeWritable(folder: string): Promise<void> {
  // Another user's folder cannot be changed, and may still be writable.
  await chmod(folder, 0o700).catch(() => {});
  for (const it of await readdir(folder, { withFileTypes: true }))
    if (it.isDirectory()) await makeWritable(join(folder, it.name));
}

export async function writeFile(folder: string, name: string, bytes: Bytes): Promise<void> {
  if (leavesVolume(name))
    throw new PermanentError(`the path ${JSON.stringify(name)} leaves the volume`);
  const path = join(folder, name);
  await mkdir(dirname(path), { recursive: true });
  await pipeline(bytes, createWriteStream(path, { flags: 'wx', highWaterMark: 2 ** 20 }));
}
