import * as fs from 'node:fs';
import { join, posix, sep } from 'node:path';
import { checkEntry, entryError, linkLeaves, type Entry } from './entry.js';
import type { Capacity } from './volume.js';

/** Linux gives up after 40. */
const maxLinks = 64;
/** A file loses its set-ID bits, which would lend its owner's rights to whoever runs it. */
const keptBits = { file: 0o1777, folder: 0o3777 };

/**
 * Writes an archive's entries into an empty folder. Symbolic links are made last, so nothing is
 * written through one. Folders get their modes and times last, so that a read-only one can be
 * filled. The calls are synchronous because the Pod has nothing else to do, and a small file would
 * spend most of its time between threads.
 */
export class TreeWriter {
  readonly #root: string;
  readonly #capacity: Capacity;
  readonly #symlinks = new Map<string, Pick<Entry, 'target' | 'mtime'>>();
  readonly #folders = new Map<string, Pick<Entry, 'mode' | 'mtime'>>();
  #lastParent = '.';

  constructor(root: string, capacity: Capacity) {
    this.#root = root;
    this.#capacity = capacity;
  }

  async add(entry: Entry): Promise<void> {
    checkEntry(entry);
    const { name, type, target, mode, mtime } = entry;
    this.count(entry);
    if (type === 'file') await this.#addFile(entry);
    else if (type === 'symlink') this.#addSymlink(name, { target, mtime });
    else if (type === 'link') this.#addHardLink(name, target);
    else {
      this.#create(name, (path) => fs.mkdirSync(path, { recursive: true }));
      this.#folders.set(normal(name), { mode, mtime });
    }
  }

  finish(): void {
    for (const [name, { target, mtime }] of this.#symlinks) {
      const path = this.#pathOf(name);
      fs.unlinkSync(path);
      fs.symlinkSync(target, path);
      if (mtime) fs.lutimesSync(path, mtime, mtime);
    }
    // Where a link leads depends on the others.
    for (const [name, { target }] of this.#symlinks) {
      if (!this.#leadsOut(name)) continue;
      for (const other of this.#symlinks.keys()) fs.unlinkSync(this.#pathOf(other));
      throw linkLeaves(name, target);
    }
    // These two belong to the storage system, which has set them up for the Pod's group.
    for (const name of ['.', 'lost+found']) this.#folders.delete(name);
    // A folder comes after those within it, since its mode may bar the way to them.
    for (const [name, { mode, mtime }] of [...this.#folders].sort(
      ([a], [b]) => b.length - a.length,
    )) {
      if (mtime) fs.utimesSync(this.#pathOf(name), mtime, mtime);
      fs.chmodSync(this.#pathOf(name), (mode ?? 0o755) & keptBits.folder);
    }
  }

  /** Even an empty entry takes some room, which bounds their number. */
  protected count({ name, target, size }: Entry): void {
    this.#capacity.take(Math.max(size, 1 + name.length + target.length));
  }

  /** What is at a path so far. A symbolic link still looks like a file. */
  protected statOf(name: string): fs.Stats | undefined {
    try {
      return fs.lstatSync(this.#pathOf(name), { throwIfNoEntry: false });
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === 'ENOTDIR') return undefined;
      throw error;
    }
  }

  protected childrenOf(name: string): string[] {
    if (!this.statOf(name)?.isDirectory()) return [];
    return fs
      .readdirSync(this.#pathOf(name))
      .map((child) => posix.join(name, child))
      .filter((child) => child !== 'lost+found');
  }

  /** Takes back what was added at a path and under it. */
  protected remove(name: string): void {
    const stats = this.statOf(name);
    if (!stats) return;
    if (stats.isDirectory()) {
      for (const child of this.childrenOf(name)) this.remove(child);
      fs.rmdirSync(this.#pathOf(name));
      this.#folders.delete(name);
      this.#lastParent = '.';
    } else {
      fs.unlinkSync(this.#pathOf(name));
      this.#symlinks.delete(name);
      if (stats.nlink === 1) this.#capacity.giveBack(stats.size);
    }
  }

  async #addFile({ name, body, mode = 0o644, mtime }: Entry): Promise<void> {
    const file = this.#create(name, (path) => fs.openSync(path, 'wx', 0o600));
    try {
      let end = 0;
      for await (const chunk of body) {
        if (typeof chunk === 'number') fs.ftruncateSync(file, end + chunk);
        else
          for (let at = 0; at < chunk.length;)
            at += fs.writeSync(file, chunk, at, chunk.length - at, end + at);
        end += typeof chunk === 'number' ? chunk : chunk.length;
      }
      // The umask does not apply to this call.
      fs.fchmodSync(file, mode & keptBits.file);
      if (mtime) fs.futimesSync(file, mtime, mtime);
    } finally {
      fs.closeSync(file);
    }
  }

  #addHardLink(name: string, target: string): void {
    // tar writes this for a file that it was given twice.
    if (normal(name) === normal(target) && this.statOf(name)) return;
    const symlink = this.#symlinks.get(normal(target));
    if (symlink) return this.#addSymlink(name, symlink);
    if (!this.statOf(target)?.isFile())
      throw entryError(name, `is a link to ${JSON.stringify(target)}, which is no earlier file`);
    this.#create(name, (path) => fs.linkSync(this.#pathOf(target), path));
  }

  #addSymlink(name: string, symlink: Pick<Entry, 'target' | 'mtime'>): void {
    // An empty file keeps its place, so that no other entry can be at that path or under it.
    fs.closeSync(this.#create(name, (path) => fs.openSync(path, 'wx')));
    this.#symlinks.set(normal(name), symlink);
  }

  /** Resolves a path as the kernel would, up to any absolute link. A missing part counts as a folder, since one may be created later. */
  #leadsOut(name: string): boolean {
    const [reached, ahead]: [string[], string[]] = [[], name.split('/').reverse()];
    for (let links = 0; ahead.length > 0 && links < maxLinks;) {
      const part = ahead.pop()!;
      if (part === '' || part === '.') continue;
      if (part === '..') {
        if (reached.pop() === undefined) return true;
        continue;
      }
      const target = targetOf(join(this.#root, ...reached, part));
      if (target === undefined) reached.push(part);
      else if (target.startsWith('/')) return false;
      else {
        links++;
        ahead.push(...target.split('/').reverse());
      }
    }
    return false;
  }

  #create<T>(name: string, make: (path: string) => T): T {
    try {
      const parent = posix.dirname(normal(name));
      if (parent !== this.#lastParent) fs.mkdirSync(this.#pathOf(parent), { recursive: true });
      this.#lastParent = parent;
      return make(this.#pathOf(name));
    } catch (error) {
      const { code } = error as NodeJS.ErrnoException;
      if (code !== 'EEXIST' && code !== 'ENOTDIR') throw error;
      throw entryError(
        name,
        'appears twice, or is under a file or a link; pack the archive afresh',
      );
    }
  }

  #pathOf(name: string): string {
    if (sep !== '/' && name.includes(sep)) throw entryError(name, `has a ${sep} in its name`);
    return join(this.#root, normal(name));
  }
}

/** The one spelling of an entry's path. The root is `.`. */
export function normal(name: string): string {
  return posix.normalize(name).replace(/\/$/, '');
}

function targetOf(path: string): string | undefined {
  try {
    return fs.readlinkSync(path);
  } catch (error) {
    if (/^(EINVAL|ENOENT|ENOTDIR)$/.test((error as NodeJS.ErrnoException).code ?? ''))
      return undefined;
    throw error;
  }
}
