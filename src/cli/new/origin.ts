import { readFileSync } from 'node:fs';
import { dirname, join, relative, sep } from 'node:path';

/**
 * Where npm says that the package in this folder came from. It keeps that for local installs and
 * for npx, in the outermost `node_modules`. A global install and a checkout have no record.
 */
export function recordedOrigin(root: string, version: string): string | undefined {
  for (let folder = root; folder !== dirname(folder);) {
    folder = dirname(folder);
    const record = recordsIn(folder)?.[relative(folder, root).replaceAll(sep, '/')];
    if (record?.version === version) return record.resolved;
  }
  return undefined;
}

type Records = Readonly<Record<string, { readonly version?: string; readonly resolved?: string }>>;

function recordsIn(folder: string): Records | undefined {
  try {
    const text = readFileSync(join(folder, 'node_modules/.package-lock.json'), 'utf8');
    return (JSON.parse(text) as { packages?: Records }).packages;
  } catch {
    return undefined;
  }
}

// Only an SSH URL may have a user name, because in an HTTP URL that part may be a token.
const pinnedGitUrl =
  /^(?:git\+ssh:\/\/(?:[\w.-]+@)?|git\+https?:\/\/|git:\/\/)(?<host>[\w.-]+)[:/][\w.~%:/-]+#[0-9a-f]{40,64}$/;
const thisMachine = /^(127\.[\d.]+|0\.0\.0\.0|(.+\.)?localhost)$/i;

/**
 * Whether the origin may be written into a project: it holds no credentials, and gives the same
 * code on any machine. A tarball's URL does not, since what it serves can change.
 */
export function isShareable(origin: string): boolean {
  const host = pinnedGitUrl.exec(origin)?.groups?.host;
  return host !== undefined && !thisMachine.test(host);
}
