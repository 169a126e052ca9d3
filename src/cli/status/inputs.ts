import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { readLocalFile } from '../../client/local-file.js';
import { idOf } from '../../controllers/resource-group/members.js';
import type { MemberRef } from '../../controllers/resource-group/resource.js';
import { parseApiVersion } from '../../objects/resource.js';
import { readStatusRules, type StatusRule } from '../../status.js';
import { KubeloopError, messageOf } from '../../support/errors.js';

export async function readRules(path: string | undefined): Promise<StatusRule[] | undefined> {
  if (path === undefined) return undefined;
  const { parseYaml } = await import('../../objects/yaml.js');
  return readStatusRules(parseYaml(await readLocalFile(path, 'rule file'), path), path);
}

/** The objects in files, in folders and, for `-`, on standard input. Each is named once. */
export async function readRefs(paths: readonly string[], recursive: boolean): Promise<MemberRef[]> {
  if (paths.length === 0) return [];
  const { parseObjects } = await import('../../objects/yaml.js');
  const refs = new Map<string, MemberRef>();
  for (const path of new Set(paths)) {
    for (const file of await filesAt(path, recursive)) {
      const text = await readLocalFile(file === '-' ? '/dev/stdin' : file, 'file');
      for (const { apiVersion, kind, metadata } of parseObjects(text, labelOf(file))) {
        const { name, namespace } = metadata;
        if (!name) {
          throw new KubeloopError(
            `${labelOf(file)}: a ${kind} has no metadata.name; pass what "kubectl create -o yaml" or "kubectl kustomize" prints`,
          );
        }
        const { group } = parseApiVersion(apiVersion);
        const ref = { group, kind, namespace: namespace ?? '', name };
        refs.set(idOf(ref), ref);
      }
    }
  }
  // Nothing to check must not pass for a success.
  if (refs.size > 0) return [...refs.values()];
  throw new KubeloopError(`there are no objects in ${paths.map(labelOf).join(', ')}`);
}

const labelOf = (path: string): string => (path === '-' ? 'standard input' : path);

async function filesAt(path: string, recursive: boolean): Promise<string[]> {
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
