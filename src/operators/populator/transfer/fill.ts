import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { unpack } from './archive.js';
import { contentOf, type Progress } from './content.js';
import { imageFormats } from './disk-format.js';
import { writeDisk } from './disk.js';
import { networkOf, parseUrl, PermanentError, type Network, type Remote } from './request.js';
import { Bucket, type BucketOptions, type ListedObject } from './s3.js';
import { readSecret } from './secret.js';
import { Capacity, leavesVolume, prepareFolder, writeFile } from './volume.js';
import { unzip } from './zip.js';

export const formats = ['file', 'tar', 'zip', 'raw', ...imageFormats] as const;

export interface FillOptions extends Network {
  /** A folder, or with `block` a device. */
  readonly path: string;
  readonly block: boolean;
  /** Empties the folder first. */
  readonly clean: boolean;
  readonly maxBytes?: number;
  readonly secretDir?: string;
  readonly sha256?: string;
  readonly format?: (typeof formats)[number];
  readonly fileName?: string;
  readonly progress: Progress;
}

const parallelObjects = 8;

export async function fillFromUrl(address: string, options: FillOptions): Promise<void> {
  const url = parseUrl(address, 'the address');
  const headers = options.secretDir ? Object.fromEntries(await readSecret(options.secretDir)) : {};
  let name = url.pathname.split('/').at(-1)!;
  try {
    name = decodeURIComponent(name);
  } catch {
    // A stray percent sign is part of the name.
  }
  await fillFrom({ url, credentials: () => headers }, name, options);
}

export async function fillFromS3(
  { key, prefix, ...where }: BucketOptions & { readonly key?: string; readonly prefix?: string },
  options: FillOptions,
): Promise<void> {
  const secret = options.secretDir ? await readSecret(options.secretDir) : undefined;
  const bucket = new Bucket(where, secret);
  if (key !== undefined) await fillFrom(bucket.object(key), key.split('/').at(-1)!, options);
  else await fillFromPrefix(bucket, prefix?.replace(/[^/]$/, '$&/') ?? '', options);
}

async function fillFrom(remote: Remote, name: string, options: FillOptions): Promise<void> {
  const { path, block, fileName = name, signal, log } = options;
  const isArchive = /\.(tar(\.(gz|zst|xz))?|tgz|tzst|txz)$/i.test(name);
  const { format = isArchive ? 'tar' : block ? undefined : 'file' } = options;
  const capacity = new Capacity(options.maxBytes);
  if (format !== 'file' && format !== 'tar' && format !== 'zip') {
    if (!block)
      throw new PermanentError(`the format ${format} needs a claim with volumeMode: Block`);
    let length: number | undefined;
    const bytes = contentOf(remote, { ...options, onLength: (it) => (length = it) });
    return writeDisk(bytes, { path, capacity, format, length: () => length, signal, log });
  }
  if (block)
    throw new PermanentError(`a block volume takes a disk image, not the format ${format}`);
  if (format === 'file' && /(^|\/)\.?$/.test(fileName))
    throw new PermanentError('the file has no name; give a fileName');
  await prepareFolder(path, options.clean);
  // An archive is padded, so its length says little.
  if (format === 'tar')
    return unpack(path, contentOf(remote, { ...options, endsItself: true }), capacity);
  const limit = format === 'zip' ? capacity.forPacked() : capacity;
  const bytes = contentOf(remote, {
    ...options,
    name: fileName,
    endsItself: format === 'zip',
    onLength: (length) => limit.check(length),
  });
  if (format === 'zip') await unzip(path, bytes, capacity, signal);
  else await writeFile(path, fileName, capacity.taking(bytes));
}

async function fillFromPrefix(bucket: Bucket, prefix: string, options: FillOptions): Promise<void> {
  const { path, progress } = options;
  if (options.block) throw new PermanentError('a block volume takes one object; give a key');
  await prepareFolder(path, options.clean);
  const capacity = new Capacity(options.maxBytes);
  // The listing has the sizes already.
  const listed: Progress = { received: (bytes) => progress.received(bytes), expect() {} };
  const fetchObject = async ({ key }: ListedObject): Promise<void> => {
    const name = key.slice(prefix.length).replace(/^\/+/, '');
    if (!key.startsWith(prefix) || leavesVolume(name))
      throw new PermanentError(`the key ${JSON.stringify(key)} leaves the volume`);
    // Consoles mark a folder with an empty object.
    if (key.endsWith('/')) await mkdir(join(path, name), { recursive: true });
    else {
      const bytes = contentOf(bucket.object(key), { ...options, name, progress: listed });
      await writeFile(path, name, capacity.taking(bytes));
    }
  };
  let count = 0;
  for await (const page of bucket.list(prefix, networkOf(options))) {
    const size = page.reduce((sum, object) => sum + object.size, 0);
    capacity.check(size);
    progress.expect(size);
    count += page.length;
    const queue = page.values();
    const work = async (): Promise<void> => {
      for (const object of queue) await fetchObject(object);
    };
    await Promise.all(Array.from({ length: parallelObjects }, work));
  }
  if (count === 0)
    throw new PermanentError(`no object is under the prefix ${JSON.stringify(prefix)}`);
}
