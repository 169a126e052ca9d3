import * as fs from 'node:fs';
import { join, posix, sep } from 'node:path';
import { PermanentError } from './request.js';

interface Symlink {
  readonly target: string;
  readonly mtime: Date | undefined;
}

/** Linux gives up after 40. */
const maxLinks = 64;

/**
 * Writes an archive's entries into an empty folder. Symbolic links are made last, so nothing is
 * written through one, and they are all that is remembered. The calls are synchronous because the
 * Pod has nothing else to do, and a small file would spend most of its time between threads.
 */
export class TreeWriter {
  readonly #root: string;
  readonly #symlinks = new Map<string, Symlink>();
  #lastParent = '.';

  constructor(root: string) {
    this.#root = root;
  }

  addFolder(name: string, mode = 0o755): void {
    // One that is read-only could not be filled, or emptied for another try, by anyone but root.
    const options = { recursive: true, mode: (mode & 0o777) | 0o700 };
    this.#create(name, (path) => fs.mkdirSync(path, options));
  }

  async addFile(
    name: string,
    body: AsyncIterable<Uint8Array>,
    mode = 0o644,
    mtime?: Date,
  ): Promise<void> {
    const file = this.#create(name, (path) => fs.openSync(path, 'wx', mode & 0o777));
    try {
      for await (const chunk of body) fs.writeFileSync(file, chunk);
      if (mtime) fs.futimesSync(file, mtime, mtime);
    } finally {
      fs.closeSync(file);
    }
  }

  addHardLink(name: string, target: string): void {
    // tar writes this for a file that it was given twice.
    if (normal(name) === normal(target)) return;
    const symlink = this.#symlinks.get(normal(target));
    if (symlink) return this.addSymlink(name, symlink.target, symlink.mtime);
    const existing = this.#pathOf(target);
    if (!fs.existsSync(existing) || !fs.lstatSync(existing).isFile())
      throw entryError(name, `is a link to ${JSON.stringify(target)}, which is no earlier file`);
    this.#create(name, (path) => fs.linkSync(existing, path));
  }

  addSymlink(name: string, target: string, mtime: Date | undefined): void {
    // An empty file keeps its place, so that no other entry can be at that path or under it.
    fs.closeSync(this.#create(name, (path) => fs.openSync(path, 'wx')));
    this.#symlinks.set(normal(name), { target, mtime });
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
      throw entryError(name, `is a link to ${JSON.stringify(target)}, which leaves the volume`);
    }
  }

  /** Resolves a path as the kernel would. A missing part counts as a folder, since one may be created later. */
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

function normal(name: string): string {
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

export function entryError(name: string, problem: string): PermanentError {
  return new PermanentError(`the archive's entry ${JSON.stringify(name)} ${problem}`);
}
