import { posix } from 'node:path';
import { pipeline } from 'node:stream/promises';
import type { TarHeader } from 'modern-tar';
import { Refusal } from './request.js';
import { gunzipped, leavesVolume, type Bytes, type Room } from './volume.js';

const block = 512;

/** Unpacks a tar or tar.gz stream. What cannot be unpacked faithfully is refused. */
export async function unpack(folder: string, bytes: Bytes, room: Room): Promise<void> {
  const { unpackTar } = await import('modern-tar/fs');
  const seen = new Set<string>();
  const admit = (header: TarHeader): TarHeader => {
    const problem = problemOf(header, seen);
    if (problem) throw new Refusal(`the archive's entry ${JSON.stringify(header.name)} ${problem}`);
    // Even an empty entry takes some room, which bounds their number.
    room.take(Math.max(header.size, 1 + header.name.length));
    // A folder that is read-only could not be filled by anyone but root.
    return header.type === 'directory'
      ? { ...header, mode: (header.mode ?? 0o755) | 0o700 }
      : header;
  };
  try {
    await pipeline(
      withoutSparse(gunzipped(bytes)),
      unpackTar(folder, { strict: true, map: admit }),
    );
  } catch (error) {
    if (error instanceof Refusal || (error as NodeJS.ErrnoException).syscall) throw error;
    const cause = (error as Error).message.replace(
      'points outside the extraction directory.',
      'leaves the volume',
    );
    throw new Refusal(`cannot unpack the archive as tar or tar.gz: ${cause}`);
  }
}

const sparse = 'is a sparse file; pack it without --sparse';

function problemOf(header: TarHeader, seen: Set<string>): string | undefined {
  const { name, type = 'file', linkname = '', pax = {} } = header;
  if (leavesVolume(name)) return 'leaves the volume';
  if (type === 'directory') return undefined;
  if (!['file', 'symlink', 'link'].includes(type))
    return `is a ${type}; only files, folders and links are unpacked`;
  if (Object.keys(pax).some((key) => key.startsWith('GNU.sparse.'))) return sparse;
  const target = type === 'symlink' ? posix.join(posix.dirname(name), linkname) : linkname;
  if (type !== 'file' && (linkname.startsWith('/') || leavesVolume(target)))
    return `is a link to ${JSON.stringify(linkname)}, which leaves the volume`;
  // The unpacker would keep the first, where tar keeps the last.
  const path = posix.normalize(name);
  const isSelfLink = type === 'link' && posix.normalize(linkname) === path;
  if (seen.has(path) && !isSelfLink) return 'appears twice; pack the archive afresh';
  seen.add(path);
  return undefined;
}

/** The unpacker takes GNU's own sparse type for a plain file, and would write wrong bytes. */
async function* withoutSparse(bytes: Bytes): Bytes {
  const header = Buffer.alloc(block);
  let [filled, skip] = [0, 0];
  for await (const chunk of bytes) {
    while (skip < chunk.length) {
      const copied = chunk.copy(header, filled, skip);
      [filled, skip] = [(filled + copied) % block, skip + copied];
      if (filled > 0) break;
      if (header[156] === 0x53 && header.toString('latin1', 257, 264) === 'ustar  ') {
        const [name] = header.toString('utf8', 0, 100).split('\0');
        throw new Refusal(`the archive's entry ${JSON.stringify(name)} ${sparse}`);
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
