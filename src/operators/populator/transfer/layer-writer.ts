import { posix } from 'node:path';
import { checkEntry, entryError, type Entry } from './entry.js';
import { normal, TreeWriter } from './tree-writer.js';

const whiteout = '.wh.';
const opaque = '.wh..wh..opq';

/**
 * Writes the layers of an image, lowest first. An entry replaces what a lower layer has at its path.
 * A whiteout hides only what lower layers have, wherever it stands in its own.
 */
export class LayerWriter extends TreeWriter {
  /** The paths of this layer, with their parents. The first layer has nothing below it, and keeps none. */
  #own: Set<string> | undefined;
  #layers = 0;

  beginLayer(): void {
    if (this.#layers++ > 0) this.#own = new Set(['.']);
  }

  override async add(original: Entry): Promise<void> {
    // In a layer, a name that starts with a slash starts at the image's root.
    const relative = (path: string): string => path.replace(/^\/+/, './');
    const target = original.type === 'link' ? relative(original.target) : original.target;
    const entry = { ...original, name: relative(original.name), target };
    const name = normal(entry.name);
    if (posix.basename(name).startsWith(whiteout)) {
      // Some builders write a whiteout as a device.
      checkEntry({ ...entry, type: 'file' });
      this.count(entry);
      return this.#whiteOut(name);
    }
    if (this.#own && !this.#own.has(name)) {
      checkEntry(entry);
      if (entry.type !== 'directory' || !this.statOf(name)?.isDirectory()) this.remove(name);
      for (let path = name; !this.#own.has(path); path = posix.dirname(path)) this.#own.add(path);
    }
    await super.add(entry);
  }

  #whiteOut(name: string): void {
    const { dir, base } = posix.parse(name);
    const hidden = base.slice(whiteout.length);
    if (/^\.{0,2}$/.test(hidden)) throw entryError(name, 'is a whiteout that names no file');
    const paths = base === opaque ? this.childrenOf(dir || '.') : [posix.join(dir, hidden)];
    for (const path of paths) this.#hideLower(path);
  }

  #hideLower(name: string): void {
    if (!this.#own) return;
    if (!this.#own.has(name)) return this.remove(name);
    for (const child of this.childrenOf(name)) this.#hideLower(child);
  }
}
