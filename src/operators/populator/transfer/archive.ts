import { posix } from 'node:path';
import type { TarHeader } from 'modern-tar';
import { PermanentError } from './request.js';
import { entryError, TreeWriter } from './tree-writer.js';
import { gunzipped, leavesVolume, type Bytes, type Capacity } from './volume.js';

const block = 512;

/**
 * Unpacks a tar or tar.gz stream into an empty folder. What cannot be unpacked faithfully is refused.
 * The library only decodes: its unpacker renames some entries, and keeps every name in memory.
 */
export async function unpack(folder: string, bytes: Bytes, capacity: Capacity): Promise<void> {
  const tree = new TreeWriter(folder);
  try {
    for await (const { header, body } of await entriesOf(bytes)) {
      const { name, type = 'file', linkname = '', size, mode, mtime } = header;
      const problem = problemOf(header);
      if (problem) throw entryError(name, problem);
      // Even an empty entry takes some room, which bounds their number.
      capacity.take(Math.max(size, 1 + name.length + linkname.length));
      if (type === 'directory') tree.addFolder(name, mode);
      else if (type === 'symlink') tree.addSymlink(name, linkname, mtime);
      else if (type === 'link') tree.addHardLink(name, linkname);
      else await tree.addFile(name, body, mode, mtime);
    }
  } catch (error) {
    if (error instanceof PermanentError || (error as NodeJS.ErrnoException).syscall) throw error;
    throw new PermanentError(
      `cannot unpack the archive as tar or tar.gz: ${(error as Error).message}`,
    );
  }
  tree.finish();
}

async function entriesOf(bytes: Bytes) {
  const { createTarDecoder } = await import('modern-tar');
  const chunks = withoutSparse(gunzipped(bytes))[Symbol.asyncIterator]();
  return new ReadableStream<Uint8Array>({
    async pull(controller) {
      const next = await chunks.next();
      if (next.done) controller.close();
      else controller.enqueue(next.value);
    },
    cancel: () => void chunks.return?.().catch(() => {}),
  }).pipeThrough(createTarDecoder({ strict: true }));
}

const sparse = 'is a sparse file; pack it without --sparse';

function problemOf({
  name,
  type = 'file',
  linkname = '',
  pax = {},
}: TarHeader): string | undefined {
  if (leavesVolume(name)) return 'leaves the volume';
  // The decoder has replaced the bytes.
  if ((name + linkname).includes('\uFFFD')) return 'has a name or a target that is not UTF-8';
  if (!['directory', 'file', 'symlink', 'link'].includes(type))
    return `is a ${type}; only files, folders and links are unpacked`;
  if (Object.keys(pax).some((key) => key.startsWith('GNU.sparse.'))) return sparse;
  if (type === 'directory' || type === 'file') return undefined;
  if (!linkname) return 'is a link to nothing';
  const target = type === 'symlink' ? posix.join(posix.dirname(name), linkname) : linkname;
  if (linkname.startsWith('/') || leavesVolume(target))
    return `is a link to ${JSON.stringify(linkname)}, which leaves the volume`;
  return undefined;
}

/** The decoder takes GNU's own sparse type for a plain file, and would write wrong bytes. */
async function* withoutSparse(bytes: Bytes): Bytes {
  const header = Buffer.alloc(block);
  let [filled, skip] = [0, 0];
  for await (const chunk of bytes) {
    while (skip < chunk.length) {
      const copied = chunk.copy(header, filled, skip);
      [filled, skip] = [(filled + copied) % block, skip + copied];
      if (filled > 0) break;
      if (header[156] === 0x53 && header.toString('latin1', 257, 264) === 'ustar  ') {
        const [name = ''] = header.toString('utf8', 0, 100).split('\0');
        throw entryError(name, sparse);
      }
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
