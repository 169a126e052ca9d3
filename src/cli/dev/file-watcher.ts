import { statSync } from 'node:fs';
import { pause, type Signal } from '../../support/abort.js';

const pollIntervalMs = 100;
/** An editor may save in several steps, and a formatter or a checkout in several files. */
const debounceMs = 40;

/**
 * Tells which files change. It polls, since a watch is lost when a file or its folder is replaced,
 * needs the folder to exist, and sees nothing on some mounts.
 */
export class FileWatcher {
  readonly #paths: () => Iterable<string>;
  #stamps = new Map<string, string>();
  #since = Date.now();

  /** `paths` gives the files that matter now. They need not exist. */
  constructor(paths: () => Iterable<string>) {
    this.#paths = paths;
    this.#scan();
  }

  /** Resolves to the changed files once they stop changing, or to none if the signal aborts. */
  async next(signal: Signal): Promise<string[]> {
    const changed = new Set<string>();
    while (!signal.aborted) {
      const found = this.#scan();
      if (found.length === 0 && changed.size > 0) {
        this.#since = Date.now();
        return [...changed];
      }
      for (const path of found) changed.add(path);
      await pause(changed.size > 0 ? debounceMs : pollIntervalMs, signal);
    }
    return [];
  }

  #scan(): string[] {
    const before = this.#stamps;
    this.#stamps = new Map();
    return [...new Set(this.#paths())].filter((path) => {
      const { stamp, changedAt } = stateOf(path);
      this.#stamps.set(path, stamp);
      if (before.has(path)) return before.get(path) !== stamp;
      // A file that is new to the list may have been saved after the code read it.
      return changedAt > this.#since && changedAt <= Date.now() + 1;
    });
  }
}

function stateOf(path: string): { stamp: string; changedAt: number } {
  try {
    const stats = statSync(path, { throwIfNoEntry: false });
    if (!stats) return { stamp: 'absent', changedAt: 0 };
    return { stamp: `${stats.ino} ${stats.size} ${stats.ctimeMs}`, changedAt: stats.ctimeMs };
  } catch {
    return { stamp: 'unreadable', changedAt: 0 };
  }
}
