import {
  closeSync,
  existsSync,
  mkdirSync,
  openSync,
  readdirSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { KubeloopError, messageOf } from '../../support/errors.js';

export type Files = Readonly<Record<string, string | Uint8Array>>;

const signals = ['SIGINT', 'SIGTERM', 'SIGHUP'];

/** Writes all of the files into a folder that is new or empty, or leaves things as they were. */
export function fillFolder(folder: string, files: Files): void {
  const made: string[] = [];
  // A signal that has a listener cannot cut synchronous code short.
  const ignore = (): void => {};
  for (const signal of signals) process.on(signal, ignore);
  try {
    demandEmpty(folder);
    for (const [name, content] of Object.entries(files)) {
      const path = join(folder, name);
      makeFolder(dirname(path), made);
      const file = openSync(path, 'wx');
      made.push(path);
      try {
        writeFileSync(file, content);
      } finally {
        closeSync(file);
      }
    }
  } catch (error) {
    for (const path of made) rmSync(path, { recursive: true, force: true });
    if (error instanceof KubeloopError) throw error;
    throw new KubeloopError(`cannot make a project in ${folder}: ${messageOf(error)}`);
  } finally {
    for (const signal of signals) process.off(signal, ignore);
  }
}

/** One level at a time: a recursive `mkdir` that fails does not say what it made. */
function makeFolder(path: string, made: string[]): void {
  if (existsSync(path)) return;
  if (dirname(path) !== path) makeFolder(dirname(path), made);
  mkdirSync(path);
  made.push(path);
}

function demandEmpty(folder: string): void {
  const found = statSync(folder, { throwIfNoEntry: false });
  if (!found) return;
  const fix = 'name a folder that is new or empty';
  if (!found.isDirectory()) throw new KubeloopError(`${folder} is a file; ${fix}`);
  const [first, ...more] = readdirSync(folder);
  if (first === undefined) return;
  const others = more.length > 0 ? ` and ${more.length} more` : '';
  throw new KubeloopError(`${folder} is not empty: it holds ${first}${others}; ${fix}`);
}
