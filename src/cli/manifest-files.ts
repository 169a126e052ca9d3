import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { readLocalFile } from '../client/local-file.js';
import type { Manifest } from '../objects/manifests.js';
import { KubeloopError, messageOf } from '../support/errors.js';
import { UsageError } from './errors.js';

export interface SourcedManifest {
  /** Where it was read, for messages. */
  readonly source: string;
  readonly manifest: Manifest;
}

/** The objects in files, in folders and, for `-`, on standard input. */
export async function* readManifests(
  paths: readonly string[],
  recursive: boolean,
): AsyncIterable<SourcedManifest> {
  const { parseObjects } = await import('../objects/yaml.js');
  for (const path of new Set(paths)) {
    for (const file of await filesAt(path, recursive)) {
      const text = await readLocalFile(file === '-' ? '/dev/stdin' : file, 'file');
      const source = labelOf(file);
      for (const manifest of parseObjects(text, source)) yield { source, manifest };
    }
  }
}

export const labelOf = (path: string): string => (path === '-' ? 'standard input' : path);

async function filesAt(path: string, recursive: boolean): Promise<string[]> {
  // kubectl accepts a URL here, so users will try one.
  if (/^https?:\/\//i.test(path)) {
    throw new UsageError('a URL is not read; download it, or pipe it in and name - as the file');
  }
  const found = path === '-' ? undefined : await stat(path).catch(() => undefined);
  if (!found?.isDirectory()) return [path];
  const entries = await readdir(path, { withFileTypes: true }).catch((cause: unknown) => {
    throw new KubeloopError(`cannot read the folder ${path}: ${messageOf(cause)}`, { cause });
  });
  const files: string[] = [];
  for (const entry of entries.sort((a, b) => (a.name < b.name ? -1 : 1))) {
    const inner = join(path, entry.name);
    if (/^(\.|kustomization\.ya?ml$)/i.test(entry.name)) continue;
    if (entry.isDirectory()) files.push(...(recursive ? await filesAt(inner, true) : []));
    else if (/\.(ya?ml|json)$/i.test(entry.name)) files.push(inner);
  }
  return files;
}
