import { readdir, readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { CustomResourceDefinition } from '../api/apiextensions/v1.js';
import { field } from '../objects/json.js';
import type { Draft } from '../objects/types.js';
import { codeOf, KubeloopError, messageOf } from '../support/errors.js';

export type Crd = Draft<CustomResourceDefinition>;

export function isCrd(value: unknown): value is Crd {
  return field(value, 'kind') === CustomResourceDefinition.kind;
}

/** The CRDs in a file, or in the files directly in a folder. */
export async function readCrds(path: string): Promise<Crd[]> {
  const { parseObjects } = await import('../objects/yaml.js');
  const crds: Crd[] = [];
  try {
    for (const file of await filesAt(path)) {
      crds.push(...parseObjects(await readFile(file), file).filter(isCrd));
    }
  } catch (error) {
    if (!codeOf(error)) throw error;
    throw new KubeloopError(`cannot read CRDs from ${path}: ${messageOf(error)}`, { cause: error });
  }
  if (crds.length === 0) throw new KubeloopError(`${path} holds no CustomResourceDefinition`);
  return crds;
}

async function filesAt(path: string): Promise<string[]> {
  if (!(await stat(path)).isDirectory()) return [path];
  return (await readdir(path))
    .filter((name) => /^(?!\.|kustomiz).*\.(?:ya?ml|json)$/i.test(name))
    .sort()
    .map((name) => join(path, name));
}
