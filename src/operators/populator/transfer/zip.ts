import { isUtf8 } from 'node:buffer';
import { crc32 } from 'node:zlib';
import type { Entry as ZipEntry, ZipFile } from 'yauzl';
import { messageOf } from '../../shared.js';
import { readAll, type Bytes } from './bytes.js';
import { entryError, type Entry } from './entry.js';
import { PermanentError } from './request.js';
import { withScratchFile } from './scratch.js';
import { TreeWriter } from './tree-writer.js';
import type { Capacity } from './volume.js';

/** By the upper four bits of a Unix mode. Some programs leave them 0. */
const types: Readonly<Record<number, string>> = {
  0: 'file',
  1: 'fifo',
  4: 'directory',
  8: 'file',
  10: 'symlink',
};
const unixSystems = [3, 19];
const unicodePathField = 0x7075;

/** Unpacks a zip into an empty folder. Its index is at its end, so it is stored first. */
export async function unzip(
  folder: string,
  bytes: Bytes,
  capacity: Capacity,
  signal: AbortSignal,
): Promise<void> {
  const { openPromise, getFileNameLowLevel } = await import('yauzl');
  const nameOf = (it: ZipEntry): string => {
    const hasOwnField = it.extraFields.some(({ id }) => id === unicodePathField);
    // macOS and Linux write UTF-8 without setting the flag for it.
    const flags = !hasOwnField && isUtf8(it.fileNameRaw) ? 0x800 : it.generalPurposeBitFlag;
    return getFileNameLowLevel(flags, it.fileNameRaw, it.extraFields, isFromUnix(it));
  };
  const tree = new TreeWriter(folder, capacity);
  await withScratchFile(bytes, capacity, async (path) => {
    try {
      const zip = await openPromise(path, { decodeStrings: false });
      for await (const it of zip.eachEntry()) {
        const name = nameOf(it);
        await tree.add(await entryOf(it, name, bodyOf(zip, it, name, signal)));
      }
    } catch (error) {
      if (error instanceof PermanentError || (error as NodeJS.ErrnoException).syscall) throw error;
      throw new PermanentError(`cannot unpack the archive as zip: ${messageOf(error)}`);
    }
  });
  tree.finish();
}

function isFromUnix({ versionMadeBy }: ZipEntry): boolean {
  return unixSystems.includes(versionMadeBy >> 8);
}

async function entryOf(it: ZipEntry, name: string, body: Bytes): Promise<Entry> {
  const mode = (isFromUnix(it) && it.externalFileAttributes >>> 16) || undefined;
  const type = name.endsWith('/') ? 'directory' : (types[(mode ?? 0) >> 12] ?? 'device or socket');
  const target = type === 'symlink' ? String(await readAll(body, 1, "a link's target")) : '';
  return { name, type, target, size: it.uncompressedSize, mode, mtime: it.getLastModDate(), body };
}

/** The library checks an entry's size, but not its checksum. */
async function* bodyOf(zip: ZipFile, it: ZipEntry, name: string, signal: AbortSignal): Bytes {
  if (it.isEncrypted()) throw entryError(name, 'is encrypted');
  if (![0, 8].includes(it.compressionMethod))
    throw entryError(name, `has the compression method ${it.compressionMethod}; use deflate`);
  let sum = 0;
  for await (const chunk of (await zip.openReadStreamPromise(it)) as Bytes) {
    signal.throwIfAborted();
    sum = crc32(chunk, sum);
    yield chunk;
  }
  if (sum !== it.crc32) throw entryError(name, 'has a wrong CRC-32 checksum');
}
