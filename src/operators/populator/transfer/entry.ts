import { posix } from 'node:path';
import { PermanentError } from './request.js';
import { leavesVolume } from './volume.js';

/** One member of an archive, of any format. */
export interface Entry {
  readonly name: string;
  /** `file`, `directory`, `symlink`, `link` for a hard link, or the name of a type that is refused. */
  readonly type: string;
  /** Of a link. */
  readonly target: string;
  readonly size: number;
  readonly mode: number | undefined;
  readonly mtime: Date | undefined;
  /** A number stands for a hole of that many bytes. */
  readonly body: AsyncIterable<Uint8Array | number> | Iterable<Uint8Array>;
}

/** Throws if the entry must be refused, whatever else the archive holds. */
export function checkEntry({ name, type, target }: Entry): void {
  if (leavesVolume(name)) throw entryError(name, 'leaves the volume');
  // The decoder has replaced the bytes.
  if (/[\uFFFD\0]/.test(name + target))
    throw entryError(name, 'has a name or a target that is not UTF-8 text');
  if (type === 'directory' || type === 'file') return;
  if (type !== 'symlink' && type !== 'link')
    throw entryError(name, `is a ${type}; only files, folders and links are unpacked`);
  if (!target) throw entryError(name, 'is a link to nothing');
  // An absolute symbolic link means something only to the container that mounts the volume.
  if (type === 'symlink' && target.startsWith('/')) return;
  if (leavesVolume(type === 'symlink' ? posix.join(posix.dirname(name), target) : target))
    throw linkLeaves(name, target);
}

export function linkLeaves(name: string, target: string): PermanentError {
  return entryError(name, `is a link to ${JSON.stringify(target)}, which leaves the volume`);
}

export function entryError(name: string, problem: string): PermanentError {
  return new PermanentError(`the archive's entry ${JSON.stringify(name.slice(0, 500))} ${problem}`);
}
