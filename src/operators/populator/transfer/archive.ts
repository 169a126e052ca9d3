import { messageOf } from '../../shared.js';
import { observed, toWebStream, type Bytes } from './bytes.js';
import { decompressed } from './compression.js';
import { entryError } from './entry.js';
import { PermanentError } from './request.js';
import { TreeWriter } from './tree-writer.js';
import type { Capacity } from './volume.js';

const block = 512;
/** What an archive may hold beside its files' content: headers for each entry, and padding. */
const overhead = { each: 2 ** 14, once: 2 ** 25 };
const sparse = 'is a sparse file; pack it without --sparse';

/** Unpacks a tar stream, which may be compressed, into an empty folder. */
export async function unpack(folder: string, bytes: Bytes, capacity: Capacity): Promise<void> {
  const tree = new TreeWriter(folder, capacity);
  await addTar(tree, decompressed(bytes));
  tree.finish();
}

/**
 * Adds the entries of a plain tar stream. What cannot be unpacked faithfully is refused.
 * The library only decodes: its unpacker renames some entries, and keeps every name in memory.
 */
export async function addTar(tree: TreeWriter, bytes: Bytes): Promise<void> {
  const { createTarDecoder } = await import('modern-tar');
  const labels = new Set<string>();
  let allowed = overhead.once;
  const bounded = observed(screened(bytes, labels), ({ length }) => {
    if ((allowed -= length) < 0)
      throw new PermanentError(
        'the archive has over 32 MiB of headers or padding, and no files in them',
      );
  });
  try {
    const entries = toWebStream(bounded).pipeThrough(createTarDecoder({ strict: true }));
    for await (const { header, body } of entries) {
      const { name, type = 'file', linkname = '', size, mode, mtime, pax = {} } = header;
      if (Object.keys(pax).some((key) => key.startsWith('GNU.sparse.')))
        throw entryError(name, sparse);
      if (size === 0 && labels.delete(name)) continue;
      allowed += size + overhead.each;
      await tree.add({ name, type, target: linkname, size, mode, mtime, body });
      // The decoder waits for each body to be read, even that of a whiteout.
      if (size > 0) await body.cancel();
    }
  } catch (error) {
    if (error instanceof PermanentError || (error as NodeJS.ErrnoException).syscall) throw error;
    throw new PermanentError(
      `cannot unpack the archive as tar, plain or in gzip, zstd or xz: ${messageOf(error)}`,
    );
  }
}

/**
 * The decoder takes GNU's own types of entry for plain files. This refuses those for which it would
 * write wrong bytes, and adds the names of volume labels, which are no files, to `labels`.
 */
async function* screened(bytes: Bytes, labels: Set<string>): Bytes {
  const header = Buffer.alloc(block);
  let [filled, skip] = [0, 0];
  for await (const chunk of bytes) {
    while (skip < chunk.length) {
      const copied = chunk.copy(header, filled, skip);
      [filled, skip] = [(filled + copied) % block, skip + copied];
      if (filled > 0) break;
      const type = header.toString('latin1', 156, 157);
      const [name = ''] = 'SMV'.includes(type) ? header.toString('utf8', 0, 100).split('\0') : [];
      // The magic bytes tell these from what is no archive at all.
      const magic = header.toString('latin1', 257, 264);
      if (type === 'S' && magic === 'ustar  ') throw entryError(name, sparse);
      if (type === 'M' && magic === '\0'.repeat(7))
        throw entryError(
          name,
          'continues a file from another archive; pack it without --multi-volume',
        );
      if (type === 'V') labels.add(name);
      const isBinary = header[124] === 0x80;
      const size = isBinary
        ? header.readUIntBE(130, 6)
        : parseInt(header.toString('latin1', 124, 136), 8);
      if (size > 0) skip += Math.ceil(size / block) * block;
    }
    skip -= chunk.length;
    yield chunk;
  }
}
