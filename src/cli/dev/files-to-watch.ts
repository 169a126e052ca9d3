import { dirname, isAbsolute, join, resolve } from 'node:path';
import { messageOf } from '../../support/errors.js';

const extensions = ['.ts', '.js', '.mts', '.mjs', '.cts', '.cjs', '.tsx', '.json'];

/**
 * The files whose creation or change could fix a failed import, such as the module that is missing.
 */
export function filesThatCouldFix(error: unknown): string[] {
  const message = messageOf(error);
  const [, badJson] = /^(.+?\.json): /.exec(message) ?? [];
  if (badJson) return [badJson];
  const missing = /^Cannot find \w+ '(.+)'(?: imported from |\nRequire stack:\n- )(.+)/;
  const [, name, importer] = missing.exec(message) ?? [];
  if (!name || !importer) return [];
  if (!name.startsWith('.') && !isAbsolute(name)) {
    const [installed = name] = /^(?:@[^/]+\/)?[^/]+/.exec(name) ?? [];
    return foldersAbove(importer).map((folder) => join(folder, 'node_modules', installed));
  }
  const path = resolve(dirname(importer), name);
  const stems = [path.replace(/\.[cm]?js$/, ''), join(path, 'index')];
  return [path, ...stems.flatMap((stem) => extensions.map((extension) => stem + extension))];
}

/** The files that change when the packages of a module do. */
export function packageFilesOf(module: string): string[] {
  return foldersAbove(module).flatMap((folder) => [
    join(folder, 'package.json'),
    join(folder, 'node_modules', '.package-lock.json'),
  ]);
}

function foldersAbove(path: string): string[] {
  const parent = dirname(path);
  return parent === path ? [] : [parent, ...foldersAbove(parent)];
}
