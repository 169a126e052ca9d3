import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { packTar } from 'modern-tar';
import type { PackageJson } from '../installation.js';

/**
 * A tarball of an installed package. `npm pack` cannot make it: it would run the build, and the
 * sources are not installed.
 */
export async function packInstallation(root: string, own: PackageJson): Promise<Buffer> {
  const filesAt = (path: string): string[] => {
    // The repository's image has dist/ but not the manual.
    if (!existsSync(join(root, path))) return [];
    if (statSync(join(root, path)).isFile()) return [path];
    return readdirSync(join(root, path)).flatMap((name) => filesAt(`${path}/${name}`));
  };
  const files = ['README.md', 'LICENSE', ...own.files]
    .flatMap(filesAt)
    .sort()
    .map((path) => entry(path, readFileSync(join(root, path))));
  // npm would ask the user to approve the build script.
  const manifest = JSON.stringify({ ...own, scripts: undefined }, undefined, 2);
  return gzipSync(await packTar([entry('package.json', Buffer.from(manifest)), ...files]));
}

/** With no time in it, the same installation gives the same bytes. */
function entry(path: string, body: Buffer): Parameters<typeof packTar>[0][number] {
  return { header: { name: `package/${path}`, size: body.length, mtime: new Date(0) }, body };
}
