import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join, sep } from 'node:path';
import { gzipSync } from 'node:zlib';
import { packTar } from 'modern-tar';
import type { PackageJson } from '../installation.js';

/**
 * A tarball of an installed package. `npm pack` cannot make it: it would run the build, and the
 * sources are not installed.
 */
export async function packInstallation(root: string, own: PackageJson): Promise<Buffer> {
  const inside = (folder: string): string[] =>
    readdirSync(join(root, folder), { recursive: true, encoding: 'utf8' }).map(
      (path) => `${folder}/${path.replaceAll(sep, '/')}`,
    );
  // The repository's image has dist/ but not the manual.
  const folders = own.files.filter((folder) => existsSync(join(root, folder)));
  const files = ['README.md', 'LICENSE', ...folders.flatMap(inside).sort()]
    .filter((path) => existsSync(join(root, path)) && statSync(join(root, path)).isFile())
    .map((path) => entry(path, readFileSync(join(root, path))));
  // npm would ask the user to approve the build script.
  const manifest = JSON.stringify({ ...own, scripts: undefined }, undefined, 2);
  return gzipSync(await packTar([entry('package.json', Buffer.from(manifest)), ...files]));
}

/** With no time in it, the same installation gives the same bytes. */
function entry(path: string, body: Buffer): Parameters<typeof packTar>[0][number] {
  return { header: { name: `package/${path}`, size: body.length, mtime: new Date(0) }, body };
}
