import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { unpack } from './archive.js';
import { download } from './download.js';
import { parseUrl, PermanentError, type Network, type Remote } from './request.js';
import { Bucket, type BucketOptions, type ListedObject } from './s3.js';
import { readSecret } from './secret.js';
import {
  gunzipped,
  leavesVolume,
  prepareFolder,
  Capacity,
  writeDevice,
  writeFile,
  type Bytes,
} from './volume.js';

export interface FillOptions extends Network {
  /** A folder, or with `block` a device. */
  readonly path: string;
  readonly block: boolean;
  /** Empties the folder first. */
  readonly clean: boolean;
  readonly maxBytes?: number;
  readonly secretDir?: string;
  readonly sha256?: string;
  readonly format?: 'file' | 'tar' | 'raw';
  readonly fileName?: string;
  /** Told of each chunk that arrives, and of each length that becomes known. */
  readonly progress: { received(bytes: number): void; expect(bytes: number): void };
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
  const { path, block, fileName = name, progress } = options;
  const isArchive = /\.(tar|tar\.gz|tgz)$/i.test(name);
  const { format = isArchive ? 'tar' : block ? 'raw' : 'file' } = options;
  if (block !== (format === 'raw')) {
    throw new PermanentError(
      block
        ? `a block volume takes only the format raw, not ${format}`
        : 'the format raw needs a claim with volumeMode: Block',
    );
  }
  if (format === 'file' && /(^|\/)\.?$/.test(fileName))
    throw new PermanentError('the file has no name; give a fileName');
  const capacity = new Capacity(options.maxBytes);
  const onLength = (length: number): void => {
    // An archive is padded, so its length says little.
    if (format !== 'tar') capacity.check(length);
    progress.expect(length);
  };
  const bytes = counted(
    download(remote, { ...options, onLength, endsItself: format === 'tar' }),
    options,
  );
  if (format === 'raw') return writeDevice(path, capacity.taking(gunzipped(bytes)));
  await prepareFolder(path, options.clean);
  if (format === 'tar') await unpack(path, bytes, capacity);
  else await writeFile(path, fileName, capacity.taking(bytes));
}

async function fillFromPrefix(bucket: Bucket, prefix: string, options: FillOptions): Promise<void> {
  const { path, progress } = options;
  if (options.block) throw new PermanentError('a block volume takes one object; give a key');
  await prepareFolder(path, options.clean);
  const capacity = new Capacity(options.maxBytes);
  const fetchObject = async ({ key }: ListedObject): Promise<void> => {
    const name = key.slice(prefix.length).replace(/^\/+/, '');
    if (!key.startsWith(prefix) || leavesVolume(name))
      throw new PermanentError(`the key ${JSON.stringify(key)} leaves the volume`);
    // Consoles mark a folder with an empty object.
    if (key.endsWith('/')) await mkdir(join(path, name), { recursive: true });
    else
      await writeFile(
        path,
        name,
        capacity.taking(counted(download(bucket.object(key), options), options)),
      );
  };
  let count = 0;
  for await (const page of bucket.list(prefix, options)) {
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

async function* counted(bytes: Bytes, { progress }: FillOptions): Bytes {
  for await (const chunk of bytes) {
    progress.received(chunk.length);
    yield chunk;
  }
}
